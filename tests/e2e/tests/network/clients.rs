//! Clients outside the cluster and inside it, over IPv4 and IPv6.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::AsFd;

use drainwell_tests::harness::*;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

#[derive(Clone, Copy, Debug)]
pub struct Client {
    pub address: &'static str,
    is_outside: bool,
}

pub const OUTSIDE_V4: Client = Client { address: "192.0.2.2", is_outside: true };
pub const OUTSIDE_V6: Client = Client { address: "2001:db8::2", is_outside: true };
pub const OUTSIDE: [Client; 2] = [OUTSIDE_V4, OUTSIDE_V6];
/// The node of a cluster that has only one. Its addresses are in the pods' network.
pub const INSIDE: [Client; 2] =
    [Client { address: "10.88.0.1", is_outside: false }, Client { address: "fd00:88:1::1", is_outside: false }];

#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    Http1,
    /// HTTP/2 with gRPC's headers.
    Grpc,
}

impl Client {
    /// The pod's address in this client's family.
    pub fn address_of(self, pod: &Pod) -> IpAddr {
        let addresses = items(&pod["status"]["podIPs"]).iter().map(|entry| text(&entry["ip"]));
        let mut of_family = addresses.filter(|address| address.contains(':') == self.address.contains(':'));
        of_family.next().expect("the pod has both families").parse().expect("it is an address")
    }

    /// Where a Service that targets this port by name would send the client.
    pub fn endpoint(self, pod: &Pod, port: &str) -> SocketAddr {
        let containers = ["initContainers", "containers"].into_iter().flat_map(|list| items(&pod["spec"][list]));
        let mut ports = containers.flat_map(|container| items(&container["ports"]));
        let named = ports.find(|entry| entry["name"] == port).expect("the pod has that port");
        SocketAddr::new(self.address_of(pod), port_number(&named["containerPort"]))
    }

    pub fn connect(self, to: SocketAddr) -> TcpStream {
        let connected = self.in_its_network(|| TcpStream::connect_timeout(&to, PATIENCE));
        let stream = connected.unwrap_or_else(|error| panic!("{self:?} cannot connect to {to}: {error}"));
        stream.set_read_timeout(Some(PATIENCE)).expect("the limit is not zero");
        stream
    }

    /// The status and the body of the answer.
    pub fn post(self, protocol: Protocol, to: SocketAddr, path: &str, body: &[u8]) -> (u16, String) {
        let exchange = async || {
            let client = reqwest::Client::builder().no_proxy().timeout(PATIENCE);
            let (client, content_type) = match protocol {
                Protocol::Http1 => (client, "application/x-protobuf"),
                Protocol::Grpc => (client.http2_prior_knowledge(), "application/grpc"),
            };
            let request = client.build()?.post(format!("http://{to}{path}")).header("content-type", content_type);
            let response = request.header("te", "trailers").body(body.to_vec()).send().await?;
            anyhow::Ok((response.status().as_u16(), response.text().await?))
        };
        // The harness's runtime could connect from another thread, and so from the wrong network.
        let answer = self.in_its_network(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(exchange())
        });
        answer.unwrap_or_else(|error| panic!("{self:?} got no answer from {to}{path} by {protocol:?}: {error:#}"))
    }

    fn in_its_network<T: Send>(self, work: impl FnOnce() -> T + Send) -> T {
        cluster_dir();
        let enter_and_work = || {
            if self.is_outside {
                let network = File::open("/run/netns/outside").expect("the local cluster has an outside");
                move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))
                    .expect("tests run as root");
            }
            work()
        };
        std::thread::scope(|scope| scope.spawn(enter_and_work).join()).expect("the client did not panic")
    }
}

pub fn port_number(value: &Value) -> u16 {
    value.as_u64().and_then(|number| number.try_into().ok()).expect("it is a port's number")
}

/// Sends these bytes, and returns all that comes back until the server closes or resets the connection.
pub fn last_words(mut stream: TcpStream, bytes: &[u8]) -> String {
    stream.write_all(bytes).expect("the connection is open");
    let mut answer = Vec::new();
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "after {}", answer.escape_ascii());
    }
    String::from_utf8_lossy(&answer).into_owned()
}
