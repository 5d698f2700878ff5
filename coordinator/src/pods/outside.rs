//! Makes the HTTP calls of hooks and checks from outside the pod, and has the sidecar's own evaluator judge them.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use drainwell_protocol::duration;
use drainwell_protocol::hooks::{
    self, Answer, BUILT_IN_VARIABLES, Entry, Gatherer, HOOK_TIMEOUT, Handler, Reading, Secrets, Variables, Verdict,
};
use drainwell_protocol::machine::JobOutcome;
use futures::TryStreamExt;

use super::PodTransport;

/// One pod's application. Every call goes to the pod's own address, whatever the hook says.
#[derive(Clone)]
pub struct Outside {
    transport: Arc<dyn PodTransport>,
    ip: IpAddr,
    variables: Variables,
}

impl Outside {
    pub fn new(transport: Arc<dyn PodTransport>, namespace: &str, name: &str, ip: IpAddr) -> Self {
        let values = [name.to_owned(), namespace.to_owned(), ip.to_string()];
        Self { transport, ip, variables: BUILT_IN_VARIABLES.map(str::to_owned).into_iter().zip(values).collect() }
    }

    /// Makes one call of a hook.
    pub async fn run(self, entry: Entry) -> JobOutcome {
        entry.outcome(self.ask_and_judge(vec![entry.clone()], entry.timeout.unwrap_or(HOOK_TIMEOUT)).await.remove(0))
    }

    pub async fn read(&self, entries: &[Entry]) -> Vec<Reading> {
        hooks::read(entries, |sharing, timeout| self.ask_and_judge(sharing, timeout)).await
    }

    async fn ask_and_judge(&self, entries: Vec<Entry>, timeout: Duration) -> Vec<Reading> {
        let (handler, count) = (entries[0].handler.clone(), entries.len());
        let unknown = |why: String| vec![Reading::new(Verdict::Unknown, format!("{handler} {why}")); count];
        let answer = match tokio::time::timeout(timeout, self.ask(&entries)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(why)) => return unknown(format!("got no whole answer from outside the pod: {why}")),
            Err(_) => return unknown(format!("did not finish in {}", duration::format(timeout))),
        };
        let (is_costly, variables) = (entries.iter().any(Entry::has_expressions), self.variables.clone());
        let judge = move || entries.iter().map(|entry| entry.judge(&answer, &variables, &Secrets::default())).collect();
        if !is_costly {
            return judge();
        }
        // An expression may take most of a second, and the webhooks share these threads.
        tokio::task::spawn_blocking(judge).await.unwrap_or_else(|_| unknown("was not judged".to_owned()))
    }

    async fn ask(&self, entries: &[Entry]) -> Result<Answer, String> {
        let Handler::Http(call) = &entries[0].handler else { return Err("it needs a sidecar".to_owned()) };
        let mut gatherer = Gatherer::new(entries, &self.variables)?;
        let mut request = call.message(&self.variables, gatherer.wants_metrics())?.map(Bytes::from);
        let uri = http::Uri::builder()
            .scheme(if call.tls { "https" } else { "http" })
            .authority(SocketAddr::new(self.ip, call.port).to_string())
            .path_and_query(request.uri().to_string());
        *request.uri_mut() = uri.build().map_err(|error| error.to_string())?;
        let mut response = self.transport.send(request).await?;
        while let Some(chunk) = response.body_mut().try_next().await? {
            gatherer.feed(&chunk);
        }
        Ok(gatherer.finish(response.status().as_u16().into(), String::new()))
    }
}
