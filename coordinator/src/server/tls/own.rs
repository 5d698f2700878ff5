//! Keeps the coordinator's own certificate in a Secret, and its bundle in the webhook configurations.
//!
//! Every replica runs this. Watches only say when to look; each write rests on a live read and carries its version.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};

use super::bundle::Configurations;
use super::rotation::{Pair, Step, Stored, VERSION};
use super::{Certificate, Error};
use crate::causes::with_causes;
use crate::k8s::watch::changes;

/// The Secret's name, which the chart's Role repeats.
const SECRET: &str = "drainwell-tls";
const STATE: &str = "state.json";
const PASS_LIMIT: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(1);
/// Timers stop while a machine sleeps, and the wall clock does not.
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);
/// Covers an API server whose clock is behind.
const BACKDATE: i64 = 24 * 3600;

pub struct Own {
    secrets: Api<Secret>,
    configurations: Configurations,
    namespace: String,
    lifetime: Duration,
    certificate: Certificate,
    /// The state whose bundle this replica last found in place, and since when.
    published: Option<(Stored, Instant)>,
}

impl Own {
    pub fn new(client: &Client, configuration: &str, lifetime: Duration, certificate: Certificate) -> Self {
        Self {
            secrets: Api::default_namespaced(client.clone()),
            configurations: Configurations::new(client, configuration),
            namespace: client.default_namespace().to_owned(),
            lifetime,
            certificate,
            published: None,
        }
    }

    pub async fn run(mut self) {
        let secret = changes(self.secrets.clone(), SECRET).map(drop);
        let mut changes = stream::select(secret, self.configurations.changes()).ready_chunks(16);
        loop {
            let wait = match timeout(PASS_LIMIT, self.pass()).await.unwrap_or(Err(Error::Timeout)) {
                Ok(wait) => wait.min(LONGEST_WAIT),
                // Another replica wrote first.
                Err(Error::Api { source: kube::Error::Api(status), .. })
                    if status.is_conflict() || status.is_already_exists() =>
                {
                    RETRY / 10
                }
                Err(error) => {
                    tracing::warn!(error = with_causes(&error), "cannot keep the certificate up to date; retrying");
                    RETRY
                }
            };
            tokio::select! {
                () = sleep(wait) => {}
                _ = changes.next() => {}
            }
        }
    }

    /// Takes one step, and says how long the next can wait.
    async fn pass(&mut self) -> Result<Duration, Error> {
        // Read before the Secret, so that a bundle made from an older Secret cannot overwrite a newer one.
        let configurations = self.configurations.read().await?;
        let secret = self.secrets.get_opt(SECRET).await.map_err(Error::api("read the Secret drainwell-tls"))?;
        let now = jiff::Timestamp::now().as_second();
        let Some(mut stored) = secret.as_ref().map(decode).transpose()?.flatten() else {
            // Deleting the Secret asks for a new certificate, which comes by an ordinary rotation if one is in use.
            let fresh = self.issue(now)?;
            let stored = match &self.published {
                Some((last, _)) => Stored { next: Some(fresh), ..last.clone() },
                None => Stored::new(fresh, None),
            };
            return self.store(secret, &stored).await;
        };

        let rewritten = self.configurations.publish(&configurations, &stored.bundle()).await?;
        let since = match &self.published {
            Some((last, since)) if *last == stored && !rewritten => *since,
            _ => Instant::now(),
        };
        self.certificate.serve(stored.serving.certificate.as_bytes(), stored.serving.key.as_bytes())?;
        self.published = Some((stored.clone(), since));

        match stored.step(now, since.elapsed(), (self.lifetime / 6).min(Duration::from_secs(60))) {
            Step::Wait(wait) => return Ok(wait),
            Step::Issue => stored.next = Some(self.issue(now)?),
            Step::Promote => stored.promote(),
            Step::Forget => stored.retired = None,
        }
        self.store(secret, &stored).await
    }

    async fn store(&self, read: Option<Secret>, stored: &Stored) -> Result<Duration, Error> {
        let state = serde_json::to_vec(stored).expect("strings and numbers serialise");
        let data = Some(BTreeMap::from([
            (STATE.to_owned(), ByteString(state)),
            ("ca.crt".to_owned(), ByteString(stored.bundle().into_bytes())),
        ]));
        let written = if let Some(secret) = read {
            self.secrets.replace(SECRET, &PostParams::default(), &Secret { data, ..secret }).await
        } else {
            let metadata = ObjectMeta { name: Some(SECRET.to_owned()), ..ObjectMeta::default() };
            self.secrets.create(&PostParams::default(), &Secret { metadata, data, ..Secret::default() }).await
        };
        written.map(|_| Duration::ZERO).map_err(Error::api("write the Secret drainwell-tls"))
    }

    fn issue(&self, now: i64) -> Result<Pair, Error> {
        let service = format!("drainwell.{}.svc", self.namespace);
        // The last two are for `kubectl port-forward`.
        let names = [format!("{service}.cluster.local"), service, "localhost".to_owned(), "127.0.0.1".to_owned()];
        let expires = now.saturating_add_unsigned(self.lifetime.as_secs());
        let date = |unix: i64| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(unix.max(0).cast_unsigned());
        let mut params = rcgen::CertificateParams::new(names)?;
        // OpenSSL finds a trusted certificate by its subject, so those in one bundle must differ.
        params.distinguished_name.push(rcgen::DnType::CommonName, format!("drainwell {}", jiff::Timestamp::now()));
        params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
        params.not_before = date(now - BACKDATE);
        params.not_after = date(expires);
        let key = rcgen::KeyPair::generate()?;
        Ok(Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem(), issued: now, expires })
    }
}

/// `None` for a Secret with no state in it. Any other that cannot be read is left alone: a newer release may own it.
fn decode(secret: &Secret) -> Result<Option<Stored>, Error> {
    let Some(state) = secret.data.as_ref().and_then(|data| data.get(STATE)) else { return Ok(None) };
    match serde_json::from_slice::<Stored>(&state.0) {
        Ok(stored) if stored.version == VERSION => Ok(Some(stored)),
        _ => Err(Error::Stored),
    }
}
