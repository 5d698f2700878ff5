use std::collections::BTreeSet;

use drainwell_protocol::ADMIN_PORT;
use drainwell_protocol::hooks::{Handler, HookSettings, Variables};
use drainwell_protocol::keys::{
    DRAINED_WHEN, ENABLED, INGEST_PORTS, INGEST_ROUTES, INTERCEPT, ON_CANCEL, ON_PREPARE, ON_SEAL, SHED_PERIOD,
};
use drainwell_protocol::settings::{ContainerPort, Gated, PodNetwork, Problem, Routes, Settings};
use fastrand::Rng;

use crate::noise::{mutate, pick};

const DECLARED: [(&str, u16); 4] = [("http", 8080), ("beats", 5044), ("", 4317), ("other", 9822)];

fn read_with(annotations: &[(&str, &str)], ports: &[(&str, u16)]) -> Result<Settings, Vec<Problem>> {
    let port = |&(name, port): &(&str, u16)| ContainerPort { name: (!name.is_empty()).then(|| name.to_owned()), port };
    let annotations = annotations.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    Settings::from_annotations(&annotations, &ports.iter().map(port).collect::<Vec<_>>(), PodNetwork::default())
}

fn read(annotations: &[(&str, &str)]) -> Result<Settings, Vec<Problem>> {
    read_with(annotations, &DECLARED)
}

#[test]
fn under_port_names_move_to_free_listeners_and_pairs_stay_as_written() {
    let settings = read(&[(INGEST_PORTS, " HTTP,\n beats/TCP , 14317 = 4317,"), (INTERCEPT, "port")]).unwrap();
    let gated = |name: Option<&str>, listen, target, tcp| Gated { name: name.map(str::to_owned), listen, target, tcp };
    assert_eq!(
        settings.ports,
        [
            gated(Some("http"), 9821, 8080, false),
            gated(Some("beats"), 9823, 5044, true),
            gated(None, 14317, 4317, false)
        ]
    );
    assert_eq!(
        settings.spec().args(),
        ["--admin=:9820", "--proxy=:9821=:8080", "--proxy=:9823=:5044/tcp", "--proxy=:14317=:4317"]
    );

    let redirected = read(&[(INGEST_PORTS, "4317, 4318")]).unwrap();
    assert_eq!(redirected.redirect_spec().args(), ["redirect", "9821=4317", "9823=4318"]);
}

#[test]
fn each_mistake_names_its_key_and_the_likely_fix() {
    let long = "/a,".repeat(65);
    for (key, value, fix) in [
        (INGEST_PORTS, "", "neither ports nor on-prepare"),
        (INGEST_PORTS, "htp", "use one of: http, beats, other"),
        (INGEST_PORTS, "14317:4317", "write 14317=4317"),
        (INGEST_PORTS, "9820=8080", "API port"),
        (INGEST_PORTS, "5044=8080", "application uses"),
        (INGEST_PORTS, "1=2, 2=3", "application uses"),
        (INGEST_PORTS, "1=8080, 1=5044", "two entries"),
        (INGEST_PORTS, "http, http", "twice"),
        (INGEST_PORTS, "70000=1", "1 to 65535"),
        (INGEST_PORTS, "beats/udp", "on-prepare"),
        (INTERCEPT, "true", "write redirect"),
        (INGEST_ROUTES, "PSOT /push", "not an HTTP method"),
        (INGEST_ROUTES, "POST push", "slash"),
        (INGEST_ROUTES, "POST /a POST /b", "comma"),
        (INGEST_ROUTES, "/a/*/b", "only its end"),
        (INGEST_ROUTES, &long, "the most is 64"),
        (SHED_PERIOD, "2", "write 2s"),
        (DRAINED_WHEN, "queue <= 0", "metric :8080/metrics"),
        (DRAINED_WHEN, "metric :http/m queue", "followed by"),
        (DRAINED_WHEN, "metric :http/m sum(queue) < 1", "PromQL"),
        (DRAINED_WHEN, "metric :http/m queue{a=~\"b\"} < 1", "regular expression"),
        (DRAINED_WHEN, "GET :9821/drained", "sidecar's own"),
        (ON_PREPARE, ":8080/flush", "POST :8080/flush"),
        (ON_CANCEL, "POST http://elsewhere:80/", "no host"),
        (ON_SEAL, "POST :9820/prepare-downscale", "sidecar's own"),
    ] {
        let problems = read(&[(INGEST_PORTS, "http"), (key, value)]).unwrap_err();
        assert!(
            problems.len() == 1 && problems[0].key == key && problems[0].message.contains(fix),
            "{value:?}: {problems:?}"
        );
    }
    assert_eq!(read_with(&[(ON_PREPARE, "POST :1/")], &[("", ADMIN_PORT)]).unwrap_err()[0].key, ENABLED);
    assert!(read(&[(INGEST_PORTS, "4317"), (INTERCEPT, "port")]).unwrap_err()[0].message.contains("has no name"));
    assert_eq!(read(&[(INGEST_PORTS, "x"), (SHED_PERIOD, "y"), (ON_SEAL, "z")]).unwrap_err().len(), 3);
}

#[test]
fn accepted_ports_never_collide() {
    let mut rng = Rng::with_seed(7);
    let entries =
        ["http", "beats/tcp", "8080", "4317", "9821", "9821=4317", "9823=http", "1=9821", "1=2/tcp", "2=3", "other"];
    let mut accepted = 0;
    for _ in 0..10_000 {
        let list = (0..rng.usize(1..4)).map(|_| pick(&mut rng, &entries)).collect::<Vec<_>>().join(",");
        let list = if rng.bool() { mutate(&mut rng, &list) } else { list };
        let Ok(settings) = read(&[(INGEST_PORTS, &list), (INTERCEPT, pick(&mut rng, &["", "redirect"]))]) else {
            continue;
        };
        let mut taken: BTreeSet<_> = settings.ports.iter().map(|port| port.target).collect();
        assert!(taken.insert(ADMIN_PORT) && taken.insert(0), "{list:?}");
        taken.extend(DECLARED.map(|(_, port)| port));
        assert!(settings.ports.iter().all(|port| taken.insert(port.listen)), "{list:?}");
        accepted += 1;
    }
    assert!(accepted > 1000);
}

/// The injector validates an annotation and the sidecar reads the flag made from it. They must agree.
#[test]
fn whatever_an_annotation_may_say_survives_the_trip_through_a_flag() {
    let mut rng = Rng::with_seed(8);
    let samples = [
        (INGEST_ROUTES, "POST /api/v1/push, /otlp/*, put /a%20b*"),
        (ON_PREPARE, "POST :8080/flush?wait=true,\ndelete :http/a"),
        (DRAINED_WHEN, "GET :http/drained"),
        (DRAINED_WHEN, "metric :8080/metrics queue_size{a=\"b\\\"\",c!='d'} <= 0.5"),
    ];
    let mut accepted = 0;
    for _ in 0..20_000 {
        let (key, sample) = pick(&mut rng, &samples);
        let value = mutate(&mut rng, sample);
        let Ok(settings) = read(&[(INGEST_PORTS, "http"), (key, &value)]) else { continue };
        let args = settings.spec().args();
        assert!(!args.concat().contains('\0'), "{value:?}");
        let flag = |name: &str| args.iter().find_map(|arg| arg.strip_prefix(name));
        assert_eq!(Routes::parse(flag("--ingest-routes=").unwrap_or("")), Ok(settings.routes), "{value:?}");
        let mut hooks = HookSettings::default();
        for (key, name) in [(DRAINED_WHEN, "--drained-when="), (ON_PREPARE, "--on-prepare=")] {
            if let Some(text) = flag(name) {
                hooks.set(key, text, &[]).unwrap();
            }
        }
        assert_eq!(hooks, settings.hooks, "{value:?}");
        for entry in hooks.on_prepare.iter() {
            let Handler::Http(request) = &entry.handler else { panic!("{value:?} is not a call") };
            let path = request.path(&Variables::default()).unwrap();
            assert!(path.starts_with('/') && path.bytes().all(|b| b.is_ascii_graphic()), "{value:?}");
        }
        accepted += 1;
    }
    assert!(accepted > 5000);
}
