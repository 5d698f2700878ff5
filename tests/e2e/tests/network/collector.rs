//! The OpenTelemetry Collector, whose `k8sattributes` processor knows a sender by its connection's address.

use drainwell_tests::harness::*;

use crate::clients::{INSIDE, OUTSIDE, Protocol};
use crate::servers::{Forwarding, Server};

/// In passthrough mode the processor records the address by which it would look the sender's pod up.
fn collector(t: &Test) -> Server {
    let config = json!({
        "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": "[::]:4317"}, "http": {"endpoint": "[::]:4318"}}}},
        "processors": {"k8sattributes": {"passthrough": true}},
        "exporters": {"debug": {"verbosity": "detailed", "use_internal_logger": false, "sampling_initial": 1000}},
        "service": {"pipelines": {"traces": {"receivers": ["otlp"], "processors": ["k8sattributes"], "exporters": ["debug"]}}},
    });
    let mut collector = container("collector", "localhost/collector:given", &["--config=/config/config.yaml"]);
    collector["ports"] = json!([{"name": "otlp", "containerPort": 4317}, {"name": "otlp-http", "containerPort": 4318}]);
    Server::new(t, collector, "otlp,otlp-http", &json!({"config.yaml": config.to_string()}))
}

/// An `ExportTraceServiceRequest` with one span, whose name is short enough for every length to take one byte.
fn export_request(span_name: &str) -> Vec<u8> {
    let field = |content: Vec<u8>, number: u8| {
        [vec![number << 3 | 2, content.len().try_into().expect("it is short")], content].concat()
    };
    // From the inside out: `name`, `spans`, `scope_spans` and `resource_spans`.
    [5, 2, 2, 1].into_iter().fold(span_name.into(), field)
}

/// Every client sends a span to `pod` in both protocols. `receiving` is the pod whose Collector must get them.
fn assert_each_span_has_its_senders_address(pod: &Pod, receiving: &Pod) {
    for client in [OUTSIDE, INSIDE].concat() {
        for protocol in [Protocol::Http1, Protocol::Grpc] {
            let name = format!("<{protocol:?} from {}>", client.address);
            let request = export_request(&name);
            let (port, path, body) = match protocol {
                Protocol::Http1 => ("otlp-http", "/v1/traces", request),
                Protocol::Grpc => {
                    let prefix = vec![0, 0, 0, 0, request.len().try_into().expect("it is short")];
                    ("otlp", "/opentelemetry.proto.collector.trace.v1.TraceService/Export", [prefix, request].concat())
                }
            };
            assert_eq!(client.post(protocol, client.endpoint(pod, port), path, &body).0, 200, "{name} to {pod:?}");
            let printed = wait(&format!("{receiving:?} to print {name}"), || {
                receiving.log("collector").split("ResourceSpans #").find(|part| part.contains(&name)).map(str::to_owned)
            });
            assert!(printed.contains(&format!("k8s.pod.ip: Str({})", client.address)), "{pod:?}: {printed}");
        }
    }
}

#[test]
#[ignore = "needs a build of the Collector; run tests/collector"]
fn local_the_collector_knows_a_sender_by_its_connection_as_it_does_without_drainwell() {
    let t = Test::new();
    for pod in collector(&t).plain_and_managed(&t) {
        assert_each_span_has_its_senders_address(&pod, &pod);
    }
}

#[test]
#[ignore = "needs a build of the Collector; run tests/collector"]
fn local_the_collector_knows_the_sender_of_a_forwarded_write() {
    let t = Test::new();
    let Forwarding { closed, peer } = collector(&t).forwarding(&t);
    assert_each_span_has_its_senders_address(&closed, &peer);
}
