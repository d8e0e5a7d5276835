//! What the console's outgoing HTTP clients have in common.

use std::error::Error;
use std::io;
use std::sync::Arc;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder};
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};

/// A client that talks only to the address it is given. A redirect, or a proxy variable set for
/// some other program, could lead a token or a signed message anywhere.
pub(crate) fn builder(tls: ClientConfig) -> ClientBuilder {
    Client::builder()
        .tls_backend_preconfigured(tls)
        .no_proxy()
        .redirect(Policy::none())
        .user_agent(concat!("tidegate/", env!("CARGO_PKG_VERSION")))
}

/// Unlike reqwest's own settings, these may have no authority, so that plain HTTP needs none.
pub(crate) fn trusting(
    authorities: Vec<CertificateDer<'static>>,
) -> Result<ClientConfig, rustls::Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is our one provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// reqwest's own message names only the URL, which can hold a secret.
pub(crate) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    // An I/O error's `source` skips the error that it wraps.
    let wrapped = error.downcast_ref().and_then(io::Error::get_ref).map(|inner| inner as _);
    wrapped.or_else(|| error.source()).map_or(error, root_cause)
}
