//! The flags for hooks and checks. Each takes the text of the annotation of its name.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use drainwell_protocol::hooks::HookSettings;
use drainwell_protocol::keys;

#[derive(Args, Clone)]
pub struct HookFlags {
    /// 'GET :8080/drained', 'metric :8080/metrics queue <= 0', 'exit', or a YAML list of conditions
    #[arg(long, value_name = "CHECK", allow_hyphen_values = true)]
    drained_when: Option<String>,
    /// What to do once in a pod that is to stay
    #[arg(long, value_name = "HOOK", allow_hyphen_values = true)]
    on_start: Option<String>,
    /// What to do once writes have stopped, as in 'POST :8080/flush, POST :8080/leave', or a YAML list
    #[arg(long, value_name = "HOOK", allow_hyphen_values = true)]
    on_prepare: Option<String>,
    /// What to do before ingest resumes, or 'replace' if it cannot
    #[arg(long, value_name = "HOOK", allow_hyphen_values = true)]
    on_cancel: Option<String>,
    /// What to do when the pod is about to be removed
    #[arg(long, value_name = "HOOK", allow_hyphen_values = true)]
    on_seal: Option<String>,
    /// Says that nothing stops the intake, so that only the check decides
    #[arg(long, value_parser = ["none"], ignore_case = true, conflicts_with = "proxies")]
    ingest_ports: Option<String>,
    /// How long one call of a hook may take, unless it has a timeout of its own
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = crate::flags::timeout)]
    pub hook_timeout: Duration,
    /// The socket of the runner that takes commands and signals [default: the sidecar runs them itself]
    #[arg(long, value_name = "SOCKET")]
    pub runner: Option<PathBuf>,
    /// A directory that the application's container needs in order to start, for '--drained-when exit'
    #[arg(long, value_name = "DIR")]
    pub restart_lock: Option<PathBuf>,
}

impl HookFlags {
    /// `gated` says whether any port is.
    pub fn settings(&self, gated: bool) -> Result<HookSettings, String> {
        let flag = |key: &str| format!("--{}", &key[keys::PREFIX.len()..]);
        let mut settings = HookSettings::default();
        for (key, text) in [
            (keys::ON_START, &self.on_start),
            (keys::ON_PREPARE, &self.on_prepare),
            (keys::DRAINED_WHEN, &self.drained_when),
            (keys::ON_CANCEL, &self.on_cancel),
            (keys::ON_SEAL, &self.on_seal),
        ] {
            if let Some(text) = text.as_deref().filter(|text| !text.trim().is_empty()) {
                settings.set(key, text, &[]).map_err(|why| format!("{}: {why}", flag(key)))?;
            }
        }
        if let Some(conflict) = settings.conflicts().first() {
            return Err(format!("{}: {}", flag(&conflict.key), conflict.message));
        }
        let only_the_check_decides = self.ingest_ports.is_some() && !settings.drained_when.is_empty();
        if !gated && settings.on_prepare.is_empty() && !only_the_check_decides {
            return Err(
                "nothing would stop ingest; give --proxy or --on-prepare, or --ingest-ports none with --drained-when"
                    .to_owned(),
            );
        }
        Ok(settings)
    }
}
