//! Pods with netfilter rules like Istio's and Linkerd's, and a stand-in proxy that refuses clients with no credential.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use drainwell_tests::harness::*;

use crate::clients::{INSIDE, OUTSIDE_V4, last_words, port_number};
use crate::servers::{Forwarding, plain_and_managed};

const CREDENTIAL: &str = "member\n";
const REFUSAL: &str = "refused by the mesh";
const APPLICATION_PORT: u16 = 8080;
const SIDECAR_PORT: u16 = 9821;

#[derive(Clone, Copy)]
enum Mesh {
    Istio,
    Ambient,
    Linkerd,
}

impl Mesh {
    /// The test ingester, with what the mesh would add to its pod.
    fn workload(self) -> Workload {
        let as_root = json!({"runAsUser": 0, "runAsNonRoot": false, "capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}});
        let (name, proxy_name, proxy_rights, excluded_ports) = match self {
            Self::Istio => (
                "istio",
                "istio-proxy",
                json!({"runAsUser": 1337}),
                Some("traffic.sidecar.istio.io/excludeInboundPorts"),
            ),
            // The real ztunnel is no container of the pod, but has its sockets there.
            Self::Ambient => ("ambient", "ztunnel", as_root.clone(), None),
            Self::Linkerd => {
                ("linkerd", "linkerd-proxy", json!({"runAsUser": 2102}), Some("config.linkerd.io/skip-inbound-ports"))
            }
        };
        let from_field =
            |name: &str, field: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}});
        let mut variables = vec![from_field("NODE_IP", "status.hostIP")];
        variables
            .extend(excluded_ports.map(|key| from_field("EXCLUDED_PORTS", &format!("metadata.annotations['{key}']"))));
        // Ambient mode has no annotation, and needs a policy that lets the coordinator reach the sidecar's API.
        let permissive: &[_] = if excluded_ports.is_none() { &["--permissive=9820"] } else { &[] };

        let mut rules = container("mesh-rules", "localhost/mesh-rules:local", &[name]);
        let mut proxy = container(proxy_name, &image("testbed"), &[&["mesh", name], permissive].concat());
        (rules["env"], rules["securityContext"]) = (json!(variables), as_root);
        (proxy["env"], proxy["securityContext"]) = (json!(variables), proxy_rights);
        proxy["restartPolicy"] = json!("Always");
        let liveness = json!({"httpGet": {"path": "/read", "port": "http"}, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 10});
        Workload::stateful_set("ingester", 1)
            .declared()
            .policy("delay", "1h")
            .template("ingest-routes", "POST /push, POST /client")
            .set("/spec/template/spec/initContainers", json!([rules, proxy]))
            .set("/spec/template/spec/containers/0/livenessProbe", liveness)
    }

    /// What the application of this pod sees as the address of the outside client.
    fn delivers_from(self, pod: &Pod) -> &str {
        match self {
            Self::Istio => "127.0.0.6",
            Self::Ambient => OUTSIDE_V4.address,
            Self::Linkerd => pod.ip(),
        }
    }
}

fn connect(pod: &Pod, port: u16) -> TcpStream {
    OUTSIDE_V4.connect(SocketAddr::new(OUTSIDE_V4.address_of(pod), port))
}

fn head(request: &str, length: usize) -> String {
    format!("{request} HTTP/1.1\r\nhost: ingester\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")
}

fn as_member(pod: &Pod, request: &str) -> String {
    last_words(connect(pod, APPLICATION_PORT), format!("{CREDENTIAL}{}", head(request, 0)).as_bytes())
}

fn assert_a_stranger_is_refused(pod: &Pod, port: u16) {
    assert_eq!(last_words(connect(pod, port), head("POST /push", 0).as_bytes()), REFUSAL, "port {port} of {pod:?}");
}

/// Where the kubelet sends the application's liveness probe.
fn probed_endpoint(pod: &Pod) -> SocketAddr {
    let port = &pod["spec"]["containers"][0]["livenessProbe"]["httpGet"]["port"];
    match port.as_str() {
        Some(name) => INSIDE[0].endpoint(pod, name),
        None => SocketAddr::new(INSIDE[0].address_of(pod), port_number(port)),
    }
}

fn the_policy_holds_and_what_the_mesh_delivers_is_gated(mesh: Mesh) {
    let t = Test::new();
    let pods = plain_and_managed(&t, &mesh.workload());
    for pod in &pods {
        assert_a_stranger_is_refused(pod, APPLICATION_PORT);
        let answer = as_member(pod, "POST /client");
        assert!(answer.ends_with(&format!("{} {}", pod.name(), mesh.delivers_from(pod))), "{answer}");
    }
    let [_, pod] = pods;
    assert_a_stranger_is_refused(&pod, SIDECAR_PORT);
    assert_a_stranger_is_refused(&pod, probed_endpoint(&pod).port());

    assert!(pod.signal(pod.sidecar(), "SIGSTOP"));
    let probed = last_words(INSIDE[0].connect(probed_endpoint(&pod)), head("GET /read", 0).as_bytes());
    assert!(pod.signal(pod.sidecar(), "SIGCONT"));
    assert!(probed.starts_with("HTTP/1.1 200"), "a probe, while the sidecar was frozen: {probed}");

    let mut unfinished = connect(&pod, APPLICATION_PORT);
    unfinished
        .write_all(format!("{CREDENTIAL}{}dis", head("POST /push", "discard".len())).as_bytes())
        .expect("the connection is open");
    wait("the write to be counted", || pod.by_hand("GET").json()["in_flight"] == 1);
    t.kubectl(&format!("annotate statefulset managed --overwrite {}=0", key("replicas")));
    wait("new writes to be refused", || as_member(&pod, "POST /client").starts_with("HTTP/1.1 503"));
    assert!(as_member(&pod, "GET /read").starts_with("HTTP/1.1 200"));
    assert_a_stranger_is_refused(&pod, APPLICATION_PORT);
    stays(secs(2), "the drain waits for the write", || pod.reread().annotation("prepared-at").is_none());
    assert!(last_words(unfinished, b"card").starts_with("HTTP/1.1 200"));
    wait("the drain to go on", || pod.reread().annotation("prepared-at").is_some());

    let pod = pod.reread();
    assert!(pod.is_ready() && pod["status"]["containerStatuses"][0]["restartCount"] == 0, "{}", pod["status"]);
}

fn a_late_write_is_forwarded_through_the_mesh(mesh: Mesh) {
    let t = Test::new();
    let Forwarding { closed, peer } = Forwarding::start(&t, &mesh.workload());
    assert_a_stranger_is_refused(&closed, APPLICATION_PORT);
    let answer = as_member(&closed, "POST /client");
    // The peer's application sees the address that the closed pod's would have seen.
    assert!(answer.ends_with(&format!("{} {}", peer.name(), mesh.delivers_from(&closed))), "{answer}");
}

#[test]
fn local_istios_policy_holds_and_what_its_sidecar_delivers_is_gated() {
    the_policy_holds_and_what_the_mesh_delivers_is_gated(Mesh::Istio);
}

#[test]
fn local_ambient_modes_policy_holds_and_what_ztunnel_delivers_is_gated() {
    the_policy_holds_and_what_the_mesh_delivers_is_gated(Mesh::Ambient);
}

#[test]
fn local_linkerds_policy_holds_and_what_its_proxy_delivers_is_gated() {
    the_policy_holds_and_what_the_mesh_delivers_is_gated(Mesh::Linkerd);
}

#[test]
fn local_a_late_write_is_forwarded_through_istios_sidecars() {
    a_late_write_is_forwarded_through_the_mesh(Mesh::Istio);
}

#[test]
fn local_a_late_write_is_forwarded_through_ztunnel() {
    a_late_write_is_forwarded_through_the_mesh(Mesh::Ambient);
}

#[test]
fn local_a_late_write_is_forwarded_through_linkerds_proxies() {
    a_late_write_is_forwarded_through_the_mesh(Mesh::Linkerd);
}
