//! Keeps the key that signs calls to sidecars: made once, shared through a Secret, and followed when it is replaced.
//!
//! The Secret holds an Ed25519 key as PKCS#8 under `key`, as `openssl genpkey -algorithm ed25519` writes it. A new key
//! reaches running sidecars through their pod's annotation, and until then they refuse the coordinator, which retries.
//! An unreadable key is logged and ignored, and keeps a new replica from turning Ready.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drainwell_protocol::token::{self, Signer};
use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::causes::with_causes;
use crate::k8s::watch::changes;

/// The Secret's name, which the chart's Role repeats.
const SECRET: &str = "drainwell-signing-key";
const ENTRY: &str = "key";
const CREATE_LIMIT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

/// Waits for a usable key, and from then on follows the Secret in the background.
pub async fn follow(secrets: Api<Secret>) -> watch::Receiver<Arc<Signer>> {
    let mut changes = changes(secrets.clone(), SECRET);
    let (sender, receiver) = watch::channel(Arc::new(next(&secrets, &mut changes).await));
    tokio::spawn(async move {
        loop {
            let signer = next(&secrets, &mut changes).await;
            if signer.public_key() != sender.borrow().public_key() {
                tracing::info!(public_key = signer.public_key(), "the signing key was replaced");
                sender.send_replace(Arc::new(signer));
            }
        }
    });
    receiver
}

/// Only what the watch shows is used, so replicas that race to create the Secret end up with the same key.
async fn next(secrets: &Api<Secret>, changes: &mut BoxStream<'static, Option<Secret>>) -> Signer {
    loop {
        match changes.next().await.expect("the watch never ends").as_ref().map(decode) {
            Some(Ok(signer)) => return signer,
            Some(Err(error)) => {
                tracing::error!(
                    error = with_causes(&error),
                    "ignoring the Secret {SECRET}: mend its entry `{ENTRY}`, or delete it for a new key"
                );
            }
            None => {
                while let Err(error) = create(secrets).await {
                    tracing::warn!(error = with_causes(&error), "cannot create the Secret {SECRET}; retrying");
                    sleep(RETRY).await;
                }
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum CreateError {
    #[error(transparent)]
    Key(#[from] token::Error),
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server did not answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

async fn create(secrets: &Api<Secret>) -> Result<(), CreateError> {
    let secret = Secret {
        metadata: ObjectMeta { name: Some(SECRET.to_owned()), ..ObjectMeta::default() },
        data: Some(BTreeMap::from([(ENTRY.to_owned(), ByteString(Signer::generate()?))])),
        ..Secret::default()
    };
    match timeout(CREATE_LIMIT, secrets.create(&PostParams::default(), &secret)).await? {
        Ok(_) => tracing::info!("made a signing key"),
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Reads PKCS#8 as DER, or as the PEM that `openssl genpkey -algorithm ed25519` writes.
fn decode(secret: &Secret) -> Result<Signer, token::Error> {
    let ByteString(bytes) = secret.data.as_ref().and_then(|data| data.get(ENTRY)).ok_or(token::Error::SigningKey)?;
    match PrivatePkcs8KeyDer::from_pem_slice(bytes) {
        Ok(key) => Signer::from_pkcs8(key.secret_pkcs8_der()),
        Err(_) => Signer::from_pkcs8(bytes),
    }
}
