//! TLS for a `rediss` URL.

use std::{fmt::Display, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use zeroize::Zeroizing;

use super::config::Endpoint;
use crate::ConfigError;

/// All in PEM.
#[derive(Clone, Default)]
pub(super) struct Certificates {
    pub roots: Option<Vec<u8>>,
    pub client: Option<(Vec<u8>, Zeroizing<Vec<u8>>)>,
}

impl Certificates {
    pub(super) fn secure(&self, mut endpoint: Endpoint) -> Result<Endpoint, ConfigError> {
        if std::mem::take(&mut endpoint.needs_tls) {
            endpoint.config.tls = Some(self.client_config()?.into());
        } else if self.roots.is_some() || self.client.is_some() {
            return Err(ConfigError::new(
                "certificates were given for Redis, but they apply only to a URL that starts with `rediss`",
            ));
        }
        Ok(endpoint)
    }

    fn client_config(&self) -> Result<ClientConfig, ConfigError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.roots {
            Some(pem) => certificates("root certificates", pem)?,
            None => fred::rustls_native_certs::load_native_certs().certs,
        });
        if roots.is_empty() {
            let why = "none was found: give a CA in PEM to `Redis::root_certificates`";
            return Err(unusable("root certificates", why));
        }
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable("TLS versions", error))?
            .with_root_certificates(roots);

        let Some((chain, key)) = &self.client else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| unusable("client key", "it is not an unencrypted private key in PEM"))?;
        builder
            .with_client_auth_cert(certificates("client certificate", chain)?, key)
            .map_err(|error| unusable("client certificate", error))
    }
}

fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>();
    certificates.map_err(|_| unusable(what, "the text is not PEM"))
}

fn unusable(what: &str, why: impl Display) -> ConfigError {
    ConfigError::new(format!("the {what} for Redis cannot be used: {why}"))
}
