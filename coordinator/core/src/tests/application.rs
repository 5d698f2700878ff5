//! Which container is the application.

use std::collections::BTreeMap;

use drainwell_protocol::keys;
use drainwell_protocol::settings::ContainerPort;

use crate::{Application, ContainerState, ObservedContainer};

fn containers(restarts: [u32; 3]) -> Vec<ObservedContainer> {
    let all = [("shipper", 7000), ("store", 8080), ("exporter", 9100)].into_iter().zip(restarts);
    let container = |((name, port), restarts): ((&'static str, u16), u32)| ObservedContainer {
        name: name.to_owned(),
        ports: vec![ContainerPort { name: Some(name.to_owned()), port }],
        restarts,
        ..ObservedContainer::default()
    };
    all.map(container).collect()
}

#[test]
fn it_is_the_named_container_or_where_ingest_stops_or_the_one_that_is_called_or_the_default() {
    let default = ("kubectl.kubernetes.io/default-container", "exporter");
    let check = (keys::DRAINED_WHEN, "metric :9100/metrics queue <= 0");
    let cases: [(&[u16], &[_], &[_]); 9] = [
        (&[8080], &[check, (keys::CONTAINER, " Shipper ")], &["shipper"]),
        (&[8080], &[check, default], &["store"]),
        (&[], &[check, (keys::ON_PREPARE, "POST :store/stop")], &["store"]),
        (&[], &[(keys::ON_PREPARE, "- http: POST :8080/stop\n")], &["store"]),
        (&[7000], &[(keys::ON_PREPARE, "POST :8080/stop")], &["shipper", "store"]),
        (&[], &[check, (keys::ON_PREPARE, "POST :1234/undeclared")], &["exporter"]),
        (&[1234], &[default], &["exporter"]),
        (&[1234], &[(default.0, "absent")], &["shipper"]),
        (&[1234], &[], &["shipper"]),
    ];
    let containers = containers([0; 3]);
    for (gated, annotations, names) in cases {
        let annotations = annotations.iter().map(|(key, text)| ((*key).to_owned(), (*text).to_owned())).collect();
        let found: Vec<_> = Application::find(&containers, gated, &annotations).names().collect();
        assert_eq!(found, names, "{gated:?} {annotations:?}");
    }
}

#[test]
fn the_count_rises_with_each_restart_of_the_application_alone() {
    let count = |restarts| Application::find(&containers(restarts), &[8080], &BTreeMap::new()).restarts();
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut restarts = [(); 3].map(|()| rng.u32(..3) * rng.u32(..500));
        let mut told = count(restarts);
        for _ in 0..10 {
            let index = rng.usize(..3);
            restarts[index] += 1;
            assert_eq!(count(restarts) > told, index == 1, "seed {seed}");
            told = told.max(count(restarts));
        }
    }
    assert!(count([0, 2, 0]) > 1_000_001, "this is what a running sidecar has stored after one restart");
}

#[test]
fn it_is_down_only_while_the_kubelet_backs_off_from_all_of_its_containers() {
    use ContainerState::{Running, Terminated, Waiting};
    let cases = [(Waiting, 0, true), (Terminated, 1, true), (Terminated, 0, false), (Running, 9, false)];
    for (state, restarts, is_down) in cases {
        let mut containers = containers([0, restarts, 0]);
        containers[1].state = state;
        let down = |gated| Application::find(&containers, gated, &BTreeMap::new()).is_down();
        assert_eq!([down(&[8080]), down(&[7000]), down(&[7000, 8080])], [is_down, false, false], "{state:?}");
    }
}
