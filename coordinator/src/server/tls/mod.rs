//! The certificate of the HTTPS server, replaceable while it runs.

mod bundle;
pub mod files;
pub mod own;
mod rotation;

use std::path::PathBuf;
use std::sync::Arc;

use prometheus::{IntGauge, Registry};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {doing}: {source}")]
    Api { doing: &'static str, source: kube::Error },
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("the Secret drainwell-tls is damaged or from a newer release; delete it to get a new certificate")]
    Stored,
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot read {}: {source}", path.display())]
    File { path: PathBuf, source: std::io::Error },
    #[error("the {0} is not valid PEM")]
    Pem(&'static str),
    #[error("the certificate and the key do not make a usable pair: {0}")]
    Pair(#[from] rustls::Error),
}

impl Error {
    fn api(doing: &'static str) -> impl FnOnce(kube::Error) -> Self {
        move |source| Self::Api { doing, source }
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with no more than a C compiler")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// What new connections are served. Open ones keep the certificate that they began with.
#[derive(Debug, Clone)]
pub struct Certificate {
    current: watch::Sender<Option<Arc<CertifiedKey>>>,
    expiry: IntGauge,
}

impl Certificate {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let expiry = IntGauge::new(
            "drainwell_certificate_expiry_timestamp_seconds",
            "When the certificate that this replica serves expires.",
        )?;
        registry.register(Box::new(expiry.clone()))?;
        Ok(Self { current: watch::Sender::new(None), expiry })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        let config = ServerConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()
            .expect("ring supports them")
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(self.clone()));
        TlsAcceptor::from(Arc::new(config))
    }

    /// Waits for the first certificate.
    pub async fn loaded(&self) {
        self.current.subscribe().wait_for(Option::is_some).await.expect("this holds the sender");
    }

    fn serve(&self, chain: &[u8], key: &[u8]) -> Result<(), Error> {
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().unwrap_or_default();
        if self.current.borrow().as_ref().is_some_and(|current| current.cert == chain) {
            return Ok(());
        }
        let leaf = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
        let expires = leaf.ok_or(Error::Pem("certificate"))?.1.validity().not_after;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| Error::Pem("key"))?;
        let pair = CertifiedKey::from_der(chain, key, &provider())?;
        self.current.send_replace(Some(Arc::new(pair)));
        self.expiry.set(expires.timestamp());
        tracing::info!(%expires, "serving a new certificate");
        Ok(())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.borrow().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_half_written_or_damaged_pair_leaves_the_last_good_one_in_use() {
        let pair = || rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap();
        let (old, new) = (pair(), pair());
        let old_key = old.signing_key.serialize_pem();
        let certificate = Certificate::new(&Registry::new()).unwrap();
        let served = || certificate.current.borrow().clone().unwrap().cert[0].clone();
        certificate.serve(old.cert.pem().as_bytes(), old_key.as_bytes()).unwrap();

        assert!(matches!(certificate.serve(new.cert.pem().as_bytes(), old_key.as_bytes()), Err(Error::Pair(_))));
        assert!(matches!(certificate.serve(b"", old_key.as_bytes()), Err(Error::Pem("certificate"))));
        assert!(matches!(certificate.serve(new.cert.pem().as_bytes(), b"?"), Err(Error::Pem("key"))));
        assert_eq!(&served(), old.cert.der());

        certificate.serve(new.cert.pem().as_bytes(), new.signing_key.serialize_pem().as_bytes()).unwrap();
        assert_eq!(&served(), new.cert.der());
    }
}
