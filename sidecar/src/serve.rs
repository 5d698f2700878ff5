//! Loads the state, binds the ports, serves until a signal comes, and lets open requests finish.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use drainwell_protocol::machine::{Machine, MachineConfig};
use drainwell_protocol::settings::Intercept;
use drainwell_protocol::spec::SidecarSpec;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;
use tokio::time::Instant;

use crate::address::{self, Address, BACKLOG, any_like};
use crate::admin::Admin;
use crate::application::{Application, tag};
use crate::auth::{Auth, Trusted};
use crate::control::Control;
use crate::flags::{Flags, Proxied};
use crate::hooks::Hooks;
use crate::metrics::Counters;
use crate::proxy::{self, Budget, Gate, Limits, Listener, Port, Proxy, ProxyConfig, WriteRecord};
use crate::store::Store;
use crate::{clock, pod_epoch, pre_stop};

/// Descriptors that connections may not use up, beside the listeners': those for files, hooks and the runtime.
const RESERVED_FILES: usize = 64;
/// How long the process stays for anything but its own pod's writes, which have `write-grace`.
const READ_GRACE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the state directory {0}: {1}")]
    StateDir(PathBuf, #[source] io::Error),
    #[error("cannot read the pod's epoch from {0}: {1}")]
    EpochFile(PathBuf, #[source] io::Error),
    #[error("cannot listen on {0}: {1}")]
    Listen(Address, #[source] io::Error),
    #[error("cannot watch for signals: {0}")]
    Signals(#[source] io::Error),
}

pub async fn run(spec: SidecarSpec, flags: Flags) -> Result<(), Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Signals)?;
    pre_stop::obey_watchdog().map_err(Error::Signals)?;
    let (proxy, control) = start(&spec, &flags)?;
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }

    tracing::info!("stopping");
    control.stop();
    proxy.gate.stop();
    let finished = async {
        let mut tick = tokio::time::interval(Duration::from_millis(20));
        // The first ticks give the listeners their turn to take in their backlogs.
        tick.tick().await;
        tick.tick().await;
        let reads_end = Instant::now() + READ_GRACE;
        while proxy.gate.permits() > 0 || (proxy.connections() > 0 && Instant::now() < reads_end) {
            tick.tick().await;
        }
    };
    tokio::select! {
        () = finished => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    proxy.gate.clear_record();
    Ok(())
}

fn start(spec: &SidecarSpec, flags: &Flags) -> Result<(Rc<Proxy>, Rc<Control>), Error> {
    let directory = flags.state_dir.clone().unwrap_or_default();
    let unusable = |error| Error::StateDir(directory.clone(), error);
    let store = Store::open(&directory).map_err(unusable)?;
    let pre_stop = spec.deletion.is_on().then(|| store.listen_for_pre_stop());
    let pre_stop = pre_stop.transpose().map_err(unusable)?;
    let epoch = match &spec.epoch_file {
        Some(path) => pod_epoch::read(path).map_err(|error| Error::EpochFile(path.clone(), error))?,
        None => 0,
    };
    let found = store.load();
    let record = WriteRecord::open(&directory, epoch > 0 || found != Ok(None)).map_err(unusable)?;
    let mut hooks = Hooks::new(spec, flags.hook_timeout, flags.pod_ip.0.clone());
    let config = MachineConfig {
        uid: flags.pod_uid.clone(),
        boot_id: clock::boot_id(),
        gated: !spec.proxies.is_empty(),
        shed_ms: millis(spec.shed_period),
        on_close: hooks.settings.on_close.len(),
        on_prepare: hooks.settings.on_prepare.len(),
        on_cancel: hooks.settings.on_cancel.len(),
        on_seal: hooks.settings.on_seal.len(),
        check: !hooks.settings.drained_when.is_empty(),
    };
    let machine = Machine::start(config, found, clock::now())
        .with_hooks(&hooks.settings)
        .with_deletion(spec.deletion.clone())
        .with_pod_epoch(epoch);
    let counters = Counters::default();
    let gate = Gate::start(machine.gate(), spec.in_flight.cut_after(), record);
    let auth = Rc::new(Auth::new(flags.pod_uid.clone(), spec.public_key_file.clone(), trusted(spec, flags)));
    let (proxy, listening_on) = start_proxy(spec, flags, gate, Rc::clone(&auth), &counters)?;
    hooks.own_ports.extend(listening_on);

    // The API comes last, so that a pod whose probes pass is listening on every port.
    let failed = |error| Error::Listen(spec.admin, error);
    let listener = address::bind(spec.admin).and_then(|socket| socket.listen(BACKLOG)).map_err(failed)?;
    let address = Address { port: listener.local_addr().map_err(failed)?.port(), ..spec.admin };
    tracing::info!("serving the API on {address}");
    hooks.own_ports.push(address.port);
    let counters = Rc::new(counters);
    let control = Control::new(machine, Rc::clone(&proxy), store, hooks, Rc::clone(&counters));
    let control = Rc::new(control.with_termination_log(spec.termination_log.clone()));
    if spec.public_key_file.is_none() {
        control.start_alone();
    }
    spawn_local(Rc::clone(&control).run());
    if let Some(socket) = pre_stop {
        spawn_local(Rc::clone(&control).hear_pre_stop(socket));
    }
    if let Some(path) = spec.epoch_file.clone() {
        spawn_local(Rc::clone(&control).follow_pod_epoch(path));
    }
    spawn_local(
        Rc::new(Admin { control: Rc::clone(&control), auth, counters, budget: Rc::clone(&proxy.budget) })
            .serve(listener),
    );
    Ok((proxy, control))
}

fn trusted(spec: &SidecarSpec, flags: &Flags) -> Trusted {
    if flags.allow_unauthenticated {
        Trusted::Everybody
    } else if spec.host_network {
        Trusted::Nobody
    } else {
        Trusted::Loopback
    }
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// Also returns the ports that it listens on.
fn start_proxy(
    spec: &SidecarSpec,
    flags: &Flags,
    gate: Rc<Gate>,
    auth: Rc<Auth>,
    counters: &Counters,
) -> Result<(Rc<Proxy>, Vec<u16>), Error> {
    let config = ProxyConfig {
        pod_uid: flags.pod_uid.clone(),
        pod_ips: flags.pod_ip.0.clone(),
        routes: spec.routes.clone(),
        in_flight: spec.in_flight,
        limits: Limits {
            connections: flags.max_connections.map_or(usize::MAX, |count| count as usize),
            header_timeout: flags.header_timeout,
            client_timeout: flags.client_timeout,
            idle_timeout: flags.idle_timeout,
        },
    };
    let budget = Budget::new(flags.memory_limit, affordable_sockets(spec.proxies.len()));
    let proxy = Rc::new(Proxy::new(gate, budget, auth, config));
    let (mut ports, mut listening_on) = (Vec::new(), Vec::new());
    let binding = if spec.intercept == Intercept::Redirect { address::bind_one_family } else { address::bind };
    for (proxied, application) in spec.proxies.iter().flat_map(|&proxied| paths(spec, flags, proxied)) {
        let failed = |error| Error::Listen(proxied.listen, error);
        let listener = Listener::bind(proxied.listen, binding).map_err(failed)?;
        let listen = listener.address();
        let port = Port::start(
            Rc::clone(&proxy),
            Proxied { listen, ..proxied },
            application,
            flags.forward_to(proxied),
            counters.port(listen.port),
        );
        spawn_local(listener.start(Rc::clone(&port)).map_err(failed)?);
        tracing::info!("gating {} on {listen}", proxied.target);
        listening_on.push(listen.port);
        ports.push(port);
    }
    proxy::wait_for_interrupted_writes(&ports);
    Ok((proxy, listening_on))
}

/// Where one gated port is listened on, and how the application is reached from there.
///
/// Under `redirect` each address family has its own, so that one on which the application does not listen is refused.
fn paths(spec: &SidecarSpec, flags: &Flags, proxied: Proxied) -> Vec<(Proxied, Application)> {
    let Proxied { listen, target, tcp } = proxied;
    match spec.intercept {
        Intercept::Port => vec![(proxied, Application::new(target, &flags.pod_ip.0))],
        Intercept::Redirect => {
            let tag = tag(target.port, spec.proxies.iter().map(|other| other.target.port));
            let path = |&ip| {
                let (listen, target) =
                    (Address { ip: Some(any_like(ip)), ..listen }, Address { ip: Some(ip), ..target });
                (Proxied { listen, target, tcp }, Application::redirected((ip, target.port).into(), tag))
            };
            flags.pod_ip.0.iter().map(path).collect()
        }
    }
}

/// Raises the limit on open files as far as allowed, and returns what that leaves for sockets.
fn affordable_sockets(gated_ports: usize) -> usize {
    let limit = getrlimit(Resource::Nofile);
    // A failure shows in the limit that is read back.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let Some(files) = getrlimit(Resource::Nofile).current else { return usize::MAX };
    let files = usize::try_from(files).unwrap_or(usize::MAX);
    files.saturating_sub(RESERVED_FILES + 2 * gated_ports).max(files / 2)
}
