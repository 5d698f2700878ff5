//! Debian's nginx, with paths that are allowed by the client's address.

use drainwell_tests::harness::*;

use crate::clients::{Client, INSIDE, OUTSIDE, Protocol};
use crate::servers::{Forwarding, Server};

/// `return` would answer before `allow` is looked at, so the answer comes from a second location.
const CONFIG: &str = "
    daemon off; master_process off; pid /tmp/pid; events {}
    http {
        access_log off;
        client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
        server {
            listen 8080; listen [::]:8080; listen 8081 http2; listen [::]:8081 http2;
            location /partner { allow 192.0.2.2; allow 2001:db8::2; deny all; try_files /none @answer; }
            location /internal { allow 10.88.0.0/15; allow fd00:88::/32; allow 127.0.0.0/8; allow ::1; deny all; try_files /none @answer; }
            location @answer { return 200 '$hostname $remote_addr'; }
        }
    }";

fn nginx(t: &Test) -> Server {
    let mut nginx = container("nginx", "localhost/nginx:debian", &["-e", "stderr", "-c", "/config/nginx.conf"]);
    nginx["ports"] = json!([{"name": "http", "containerPort": 8080}, {"name": "grpc", "containerPort": 8081}]);
    Server::new(t, nginx, "http,grpc", &json!({"nginx.conf": CONFIG}))
}

/// Every client writes to `pod` in both protocols. `answering` is the pod whose nginx must take those writes.
fn assert_each_client_has_only_its_own_path(pod: &Pod, answering: &Pod) {
    let check = |client: Client, allowed: &str, denied: &str| {
        for (protocol, port) in [(Protocol::Http1, "http"), (Protocol::Grpc, "grpc")] {
            let post = |path| client.post(protocol, client.endpoint(pod, port), path, b"");
            let case = format!("{client:?} to {pod:?} by {protocol:?}");
            assert_eq!(post(denied).0, 403, "{denied}, {case}");
            assert_eq!(post(allowed), (200, format!("{} {}", answering.name(), client.address)), "{allowed}, {case}");
        }
    };
    for (outside, inside) in OUTSIDE.into_iter().zip(INSIDE) {
        check(outside, "/partner", "/internal");
        check(inside, "/internal", "/partner");
    }
}

#[test]
fn local_nginx_allows_and_denies_by_address_as_it_does_without_drainwell() {
    let t = Test::new();
    for pod in nginx(&t).plain_and_managed(&t) {
        assert_each_client_has_only_its_own_path(&pod, &pod);
    }
}

#[test]
fn local_nginx_sees_the_clients_address_on_a_forwarded_write() {
    let t = Test::new();
    let Forwarding { closed, peer } = nginx(&t).forwarding(&t);
    assert_each_client_has_only_its_own_path(&closed, &peer);
}
