use std::path::PathBuf;
use std::time::Duration;

use drainwell_protocol::deletion::{DeletionSpec, OnDeletion};
use drainwell_protocol::held::{HeldContainer, HttpGet, Probe};
use drainwell_protocol::hooks::HookSettings;
use drainwell_protocol::keys::{DRAINED_WHEN, ON_CANCEL, ON_CLOSE, ON_PREPARE, ON_SEAL, ON_START};
use drainwell_protocol::settings::{Connections, InFlight, Intercept, LateWrites, Routes, WriteGrace};
use drainwell_protocol::spec::{Address, PortPair, Proxied, RedirectSpec, SidecarSpec};
use fastrand::Rng;

use crate::noise::{mutate, pick};

fn address(rng: &mut Rng) -> Address {
    Address { ip: pick(rng, &["", "127.0.0.1", "::1", "0.0.0.0"]).parse().ok(), port: rng.u16(1..) }
}

fn duration(rng: &mut Rng) -> Duration {
    let any = rng.u64(..100_000_000);
    Duration::from_millis(pick(rng, &[0, 2000, any]))
}

fn path(rng: &mut Rng) -> Option<PathBuf> {
    rng.bool().then(|| pick(rng, &["/a", "/a b/c=d", "-", "/$(HOME)/$$"]).into())
}

fn hooks(rng: &mut Rng) -> HookSettings {
    let calls =
        ["POST :8080/flush?a=$(B), DELETE :1/", "- exec: [sh, -c, 'echo $$ $(POD_NAME)']", "- signal: TSTP app"];
    let checks = ["GET :8080/drained", "metric :8080/metrics queue{a=\"b,c\"} <= 0", "exit"];
    let mut hooks = HookSettings::default();
    for (key, samples) in [
        (ON_START, calls),
        (ON_CLOSE, calls),
        (ON_PREPARE, calls),
        (ON_SEAL, calls),
        (ON_CANCEL, ["replace", calls[0], calls[1]]),
        (DRAINED_WHEN, checks),
    ] {
        let sample = pick(rng, &samples);
        let text = if rng.bool() { mutate(rng, sample) } else { sample.to_owned() };
        let mut changed = hooks.clone();
        if rng.bool() && changed.set(key, &text, &[]).is_ok() && changed.conflicts().is_empty() {
            hooks = changed;
        }
    }
    hooks
}

fn deletion(rng: &mut Rng) -> DeletionSpec {
    let held = |rng: &mut Rng| HeldContainer {
        name: pick(rng, &["app", "log-shipper"]).to_owned(),
        pre_stop: rng
            .bool()
            .then(|| serde_json::json!({"exec": {"command": [mutate(rng, "echo $$ $(A) \"b\"")]}}))
            .into(),
        may_restart: rng.bool(),
        probe: rng.bool().then(|| Probe { port: rng.u16(1..), http: rng.bool().then(HttpGet::default) }),
    };
    DeletionSpec {
        grace: duration(rng),
        delay: duration(rng),
        when: pick(rng, &[OnDeletion::Always, OnDeletion::UnlessTold, OnDeletion::IfTold]),
        own_grace: duration(rng),
        containers: (0..rng.usize(..3)).map(|_| held(rng)).collect(),
    }
}

fn sidecar(rng: &mut Rng) -> SidecarSpec {
    let gated = |rng: &mut Rng| Proxied { listen: address(rng), target: address(rng), tcp: rng.bool() };
    let proxies: Vec<_> = (0..rng.usize(..3)).map(|_| gated(rng)).collect();
    let limit = WriteGrace::Limit(duration(rng));
    SidecarSpec {
        admin: address(rng),
        ungated: proxies.is_empty() && rng.bool(),
        proxies,
        intercept: pick(rng, &[Intercept::Redirect, Intercept::Port]),
        host_network: rng.bool(),
        routes: Routes::parse(&mutate(rng, "POST /push, /$(a)/*")).unwrap_or_default(),
        shed_period: duration(rng),
        in_flight: InFlight {
            write_grace: pick(rng, &[None, Some(WriteGrace::Never), Some(limit)]),
            connections: pick(rng, &[Connections::Move, Connections::Finish]),
            late_writes: pick(rng, &[LateWrites::Refuse, LateWrites::Forward]),
        },
        hooks: hooks(rng),
        runner: path(rng),
        restart_lock: path(rng),
        deletion: deletion(rng),
        termination_log: path(rng),
        epoch_file: path(rng),
        public_key_file: path(rng),
    }
}

#[test]
fn writing_a_spec_as_flags_and_reading_it_back_are_inverses() {
    for seed in 0..500 {
        let spec = sidecar(&mut Rng::with_seed(seed));
        let args = spec.container_args();
        let read = SidecarSpec::from_container_args(args.iter().map(String::as_str));
        assert_eq!(read.as_ref(), Ok(&spec), "seed {seed}: {args:?}");
        assert_eq!(read.unwrap().container_args(), args, "seed {seed}");
    }
    assert_eq!(SidecarSpec::from_args([]), Ok(SidecarSpec::default()));
}

#[test]
fn so_are_they_for_the_init_container() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut pairs =
            |least| (0..rng.usize(least..4)).map(|_| PortPair { from: rng.u16(1..), to: rng.u16(1..) }).collect();
        let spec = RedirectSpec { bypass: pairs(0), ports: pairs(1), mesh_user: rng.bool().then(|| rng.u32(..)) };
        assert_eq!(RedirectSpec::from_args(spec.args().iter().map(String::as_str)), Ok(spec), "seed {seed}");
    }
}

#[test]
fn the_flags_of_a_pod_from_the_last_release_are_read_and_those_of_the_process_passed_over() {
    let spec = SidecarSpec::from_container_args([
        "--admin=:9820",
        "--proxy=:9821=:8080",
        "--proxy=:9822=:5044/tcp",
        "--late-writes=forward",
        "--drained-when=GET :8080/drained",
        r#"--on-prepare=[{"exec":["stop","$$(POD_NAME)"]}]"#,
        "--on-cancel=replace",
        "--epoch-file=/etc/drainwell/epoch",
        "--public-key-file=/etc/drainwell/public-key",
        "--runner=/.drainwell/socket",
        "--delete-grace=30s",
        "--delay=0s",
        "--termination-log=/dev/termination-log",
        "--log-level",
        "debug",
    ])
    .unwrap();
    let targets: Vec<_> = spec.proxies.iter().map(|proxied| (proxied.target.port, proxied.tcp)).collect();
    assert_eq!((targets, spec.intercept), (vec![(8080, false), (5044, true)], Intercept::Port));
    assert_eq!((spec.in_flight.late_writes, spec.deletion.grace.as_secs()), (LateWrites::Forward, 30));
    assert!(spec.hooks.replace_on_cancel && spec.hooks.variables().contains("POD_NAME") && spec.runner.is_some());
}
