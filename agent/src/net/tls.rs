//! TLS, by rustls with its `ring` provider.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{CertificateError, ClientConfig, Error, RootCertStore};

use crate::StartError;
use crate::files::FileVersion;
use crate::logging::log;
use crate::task::{Reload, Reloaded};

pub(crate) struct TlsClient {
    /// The authorities are needed only to connect, so that is when their file is looked at.
    pub config: Reloaded<ClientConfig>,
    name: ServerName<'static>,
    /// The setting that names other authorities, if there is one.
    ca_setting: Option<&'static str>,
}

impl TlsClient {
    pub fn new(setting: &'static str, host: &str, ca: Option<&Path>) -> Result<Self, StartError> {
        let ca_setting = match setting {
            "console" => Some("console-ca"),
            "upstream" => Some("upstream-ca"),
            _ => None,
        };
        let reload = ca.map(reload_if_changed);
        let config = trusting(ca)
            .map_err(|why| StartError::new(ca.and(ca_setting).unwrap_or(setting), why))?;
        let invalid =
            |_| StartError::new(setting, format!("{host} cannot be a certificate's name"));
        let name = ServerName::try_from(host.to_owned()).map_err(invalid)?;
        Ok(Self { config: Reloaded::new(config, reload), name, ca_setting })
    }

    pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        socket: S,
        protocol: &str,
    ) -> io::Result<TlsStream<S>> {
        let mut config = self.config.get().await;
        config.alpn_protocols = vec![protocol.into()];
        let connected =
            TlsConnector::from(Arc::new(config)).connect(self.name.clone(), socket).await;
        let explained = |error: &io::Error| self.explain(error.get_ref()?.downcast_ref()?);
        connected.map_err(|error| explained(&error).map_or(error, io::Error::other))
    }

    /// The usual mistakes, each with its fix.
    pub fn explain(&self, error: &Error) -> Option<String> {
        use CertificateError::*;
        let fault = match error {
            Error::InvalidMessage(_) => return Some("it does not speak TLS; use http://".into()),
            Error::InvalidCertificate(fault) => fault,
            _ => return None,
        };
        let what = match fault {
            UnknownIssuer | BadSignature => match self.ca_setting {
                Some(flag) => format!(
                    "is from an unknown authority; give that authority's PEM file as --{flag}"
                ),
                None => "is from an authority that this system does not trust".to_owned(),
            },
            NotValidForName | NotValidForNameContext { .. } => {
                format!("is not for {}; use a name that it lists ({fault})", self.name.to_str())
            }
            Expired | ExpiredContext { .. } => "has expired; renew it".to_owned(),
            // rustls has no variant for this.
            Other(other) if other.to_string().contains("CaUsedAsEndEntity") => {
                "is an authority's own; issue one with CA:FALSE for the server".to_owned()
            }
            _ => return None,
        };
        Some(format!("its certificate {what}"))
    }
}

fn reload_if_changed(ca: &Path) -> Reload<ClientConfig> {
    let (ca, mut read) = (ca.to_owned(), FileVersion::of(ca));
    Box::new(move || {
        let has_changed = std::mem::replace(&mut read, FileVersion::of(&ca)) != read;
        let newer = has_changed.then(|| trusting(Some(&ca)))?;
        newer.map_err(|why| log!(error, "{why}; the last good authorities stay in use")).ok()
    })
}

/// `ca` replaces the system's authorities.
fn trusting(ca: Option<&Path>) -> Result<ClientConfig, String> {
    let mut roots = RootCertStore::empty();
    let (usable, _) = roots.add_parsable_certificates(match ca {
        Some(file) => certificates(file)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    if usable == 0 {
        let source = ca.map_or("this system".to_owned(), |file| file.display().to_string());
        return Err(format!("found no usable certificate authority in {source}"));
    }
    let versions =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = versions.map_err(|error| error.to_string())?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// A program that has installed a provider, such as one with post-quantum key exchange, keeps it.
#[allow(deprecated, reason = "ring builds with no tools but a C compiler")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| ring::default_provider().into())
}

pub(crate) fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(all) if all.is_empty() => Err(format!("{} holds no PEM certificate", file.display())),
        Err(pem::Error::MissingSectionEnd { .. }) => {
            Err(format!("{} is cut short: a certificate has no END line", file.display()))
        }
        read => read.map_err(|error| format!("cannot read {}: {error}", file.display())),
    }
}
