//! A listener's certificate, which follows its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{CertificateError, Error, RootCertStore, ServerConfig};

use crate::StartError;
use crate::files::watch::FileWatch;
use crate::net::tls::{certificates, provider};

/// The last good certificate chain and key of two PEM files.
pub struct Certificate(ArcSwap<ServerConfig>);

impl Certificate {
    /// The future reads the files again whenever they change, and on SIGHUP.
    pub fn open(
        cert: &Path,
        key: &Path,
    ) -> Result<(Arc<Self>, impl Future<Output = ()> + use<>), StartError> {
        let files: [PathBuf; 2] = [cert.into(), key.into()];
        let watch = FileWatch::start("tls-cert", &files)?;
        let (config, expiry) = read(cert, key)?;
        if let Err(error) = expiry {
            tracing::error!("--{error}");
        }
        let certificate = Arc::new(Self(ArcSwap::from_pointee(config)));
        let current = certificate.clone();
        let reload = move || match read(&files[0], &files[1]) {
            Ok((config, Ok(()))) => {
                current.0.store(config.into());
                tracing::info!("serving the certificate in {}", files[0].display());
            }
            Ok((_, Err(error))) | Err(error) => {
                tracing::error!("--{error}; the last good certificate stays in use");
            }
        };
        Ok((certificate, watch.run(reload)))
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.0.load_full().into()
    }
}

/// An expired certificate can be served, so that fault comes beside it.
fn read(cert: &Path, key: &Path) -> Result<(ServerConfig, Result<(), StartError>), StartError> {
    let chain = certificates(cert).map_err(|why| StartError::new("tls-cert", why))?;
    let expiry = match chain.first().is_some_and(has_expired) {
        true => Err(StartError::new("tls-cert", format!("{} has expired", cert.display()))),
        false => Ok(()),
    };
    let unusable = |error| match error {
        Error::InconsistentKeys(_) => format!(
            "{} cannot be used with that key: it must begin with the certificate for {}",
            cert.display(),
            key.display()
        ),
        _ => format!("{} cannot be used with that key: {error}", cert.display()),
    };
    let unreadable =
        |error| format!("cannot read an unencrypted PEM key from {}: {error}", key.display());
    let key = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| StartError::new("tls-key", unreadable(error)))?;
    let mut config = (ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions())
    .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
    .map_err(|error| StartError::new("tls-cert", unusable(error)))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok((config, expiry))
}

/// rustls checks the dates before it looks for an authority, and has no other way to tell them.
fn has_expired(certificate: &CertificateDer) -> bool {
    let checked = ParsedCertificate::try_from(certificate).and_then(|parsed| {
        let nobody = RootCertStore::empty();
        verify_server_cert_signed_by_trust_anchor(&parsed, &nobody, &[], UnixTime::now(), &[])
    });
    let Err(Error::InvalidCertificate(fault)) = checked else { return false };
    matches!(fault, CertificateError::ExpiredContext { .. } | CertificateError::Expired)
}
