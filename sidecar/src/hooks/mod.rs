//! Carries out hooks and reads checks, and says in words how each went.

mod http;
mod restart_lock;
mod tls;

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use drainwell_protocol::duration;
use drainwell_protocol::held::Probe;
use drainwell_protocol::hooks::{
    self, Answer, Entries, Entry, Gatherer, Handler, HookSettings, MAX_ANSWER, Reading, Secrets, Variables, Verdict,
};
use drainwell_protocol::machine::JobOutcome;
use drainwell_protocol::spec::SidecarSpec;
pub use restart_lock::RestartLock;

use crate::commands::{self, Order};

pub struct Hooks {
    pub settings: HookSettings,
    pub restart_lock: RestartLock,
    /// The ports that the sidecar itself listens on.
    pub own_ports: Vec<u16>,
    hook_timeout: Duration,
    runner: Option<PathBuf>,
    pod_ips: Vec<IpAddr>,
    /// By call, what was last logged of its answer.
    logged: RefCell<HashMap<String, String>>,
}

/// An answer, with what is needed to judge it and to quote it safely.
struct Heard {
    answer: Answer,
    variables: Variables,
    secrets: Secrets,
}

impl Hooks {
    pub fn new(spec: &SidecarSpec, hook_timeout: Duration, pod_ips: Vec<IpAddr>) -> Self {
        let settings = spec.hooks.clone();
        for name in settings.variables().into_iter().filter(|name| variable(name).is_none()) {
            tracing::warn!("the variable {name} is not set, so whatever uses it will fail");
        }
        let (runner, restart_lock) = (spec.runner.clone(), spec.restart_lock.clone());
        let restart_lock = RestartLock::new(restart_lock);
        Self {
            settings,
            restart_lock,
            own_ports: Vec::new(),
            hook_timeout,
            runner,
            pod_ips,
            logged: RefCell::default(),
        }
    }

    /// Makes one call of a hook.
    pub async fn run(&self, entry: &Entry) -> JobOutcome {
        entry.outcome(
            self.ask_and_judge(vec![entry.clone()], entry.timeout.unwrap_or(self.hook_timeout)).await.remove(0),
        )
    }

    pub async fn read(&self, entries: &[Entry]) -> Vec<Reading> {
        hooks::read(entries, |sharing, timeout| self.ask_and_judge(sharing, timeout)).await
    }

    /// The answer's text goes only into this log, and only when what is said of it changes.
    async fn ask_and_judge(&self, entries: Vec<Entry>, timeout: Duration) -> Vec<Reading> {
        let call = entries[0].handler.to_string();
        let heard = self.ask(&entries, timeout).await;
        let readings = judge(entries, heard).await;
        if let Some((detail, quote)) = readings.iter().find_map(|it| Some((&it.detail, it.quote.as_ref()?)))
            && self.logged.borrow_mut().insert(call, detail.clone()).as_ref() != Some(detail)
        {
            tracing::info!("{detail}; the answer began: {quote}");
        }
        readings
    }

    pub async fn probe_fails(&self, probe: &Probe) -> bool {
        http::probe_fails(probe, &self.pod_ips).await
    }

    /// Why this pod cannot be judged by a check from its workload's template.
    pub fn lacks(&self, check: &Entries) -> Option<String> {
        if check.is_empty() {
            return Some("it is empty".to_owned());
        }
        if check.needs_runner() && self.runner.is_none() {
            return Some("it runs a command, and this pod was made without a runner".to_owned());
        }
        if check.waits_for_exit() && !self.settings.drained_when.waits_for_exit() {
            return Some("it waits for an exit, and this pod was not made for that".to_owned());
        }
        if let Some(name) = check.iter().flat_map(Entry::variables).find(|name| variable(name).is_none()) {
            return Some(format!("it uses the variable {name}, which this pod's sidecar was not given"));
        }
        check.iter().find_map(|entry| match &entry.handler {
            Handler::Http(request) if self.own_ports.contains(&request.port) => {
                Some(format!("it calls port {}, which is the sidecar's own in this pod", request.port))
            }
            _ => None,
        })
    }

    /// Carries out the handler that these entries share. The error says why there is no answer.
    async fn ask(&self, entries: &[Entry], timeout: Duration) -> Result<Heard, String> {
        let handler = &entries[0].handler;
        // Those of the other hooks too: the application may echo what it was sent earlier.
        let names = self.settings.variables().into_iter().chain(entries.iter().flat_map(Entry::variables));
        let variables = names.filter_map(|name| Some((name.to_owned(), variable(name)?))).collect();
        let mut secrets = Secrets::of(&variables);
        match tokio::time::timeout(timeout, self.carry_out(entries, &variables, &mut secrets)).await {
            Ok(Ok(answer)) => Ok(Heard { answer, variables, secrets }),
            Ok(Err(why)) if handler.needs_runner() => Err(format!("{handler}: {why}")),
            Ok(Err(why)) => Err(format!("{handler} got no whole answer: {why}")),
            Err(_) => Err(format!("{handler} did not finish in {}", duration::format(timeout))),
        }
    }

    async fn carry_out(
        &self,
        entries: &[Entry],
        variables: &Variables,
        secrets: &mut Secrets,
    ) -> Result<Answer, String> {
        let mut gatherer = Gatherer::new(entries, variables)?;
        let order = match &entries[0].handler {
            Handler::Http(request) => {
                secrets.add_credentials(request, variables);
                let status = http::call(request, variables, &self.pod_ips, &mut gatherer).await;
                return Ok(gatherer.finish(status.map_err(|error| error.to_string())?.into(), String::new()));
            }
            Handler::Exec(words) => {
                Order::Exec(words.iter().map(|word| word.fill(variables)).collect::<Result<_, _>>()?)
            }
            Handler::Signal(signal) => Order::Signal(signal.clone()),
            Handler::Exit => return Err("only the coordinator can tell".to_owned()),
        };
        let ended = match &self.runner {
            Some(socket) => commands::send(socket, &order).await?,
            None => commands::carry_out(&order).await?,
        };
        if ended.output.len() > MAX_ANSWER && gatherer.wants_metrics() {
            return Err(format!("it printed more than {} KiB", MAX_ANSWER / 1024));
        }
        secrets.add_environment(&ended.environment);
        gatherer.feed(ended.output.as_bytes());
        Ok(gatherer.finish(ended.code, ended.complaint))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Expressions run on another thread, so that a costly one cannot stall the proxy.
async fn judge(entries: Vec<Entry>, heard: Result<Heard, String>) -> Vec<Reading> {
    let (count, is_costly) = (entries.len(), entries.iter().any(Entry::has_expressions));
    let unknown = |why: String| vec![Reading::new(Verdict::Unknown, why); count];
    let Heard { answer, variables, secrets } = match heard {
        Ok(heard) => heard,
        Err(why) => return unknown(why),
    };
    let judge_all = move || entries.iter().map(|entry| entry.judge(&answer, &variables, &secrets)).collect();
    if !is_costly {
        return judge_all();
    }
    tokio::task::spawn_blocking(judge_all).await.unwrap_or_else(|_| unknown("an expression broke off".to_owned()))
}
