//! The few nftables statements that the redirect is made of. Numbers are from linux/netfilter/nf_tables.h.

use std::io;
use std::net::IpAddr;

use super::netlink::{Attributes, Batch};

const NEW_TABLE: u16 = 0;
const DELETE_TABLE: u16 = 2;
const NEW_CHAIN: u16 = 3;
const NEW_RULE: u16 = 6;
const META_USER: u32 = 10;
const META_PROTOCOL: u32 = 16;
const NETWORK_HEADER: u32 = 1;
const TRANSPORT_HEADER: u32 = 2;
const CONNTRACK_DESTINATION: u32 = 9;
const CONNTRACK_DESTINATION_PORT: u32 = 12;
const ORIGINAL_DIRECTION: u8 = 0;
const EQUAL: u32 = 0;
const NOT_EQUAL: u32 = 1;
const SOURCE_NAT: u32 = 0;
const DESTINATION_NAT: u32 = 1;
const FIRST_REGISTER: u32 = 1;
const SECOND_REGISTER: u32 = 2;
const TCP: u8 = 6;

/// An address family's number, and where its header has the fields that the rules look at.
struct Family {
    number: u8,
    time_to_live_at: u32,
    source_at: u32,
    destination_at: u32,
}

fn family(ip: IpAddr) -> Family {
    match ip {
        IpAddr::V4(_) => Family { number: 2, time_to_live_at: 8, source_at: 12, destination_at: 16 },
        IpAddr::V6(_) => Family { number: 10, time_to_live_at: 7, source_at: 8, destination_at: 24 },
    }
}

/// A NAT chain.
pub struct Chain {
    pub name: &'static str,
    pub hook: u32,
    pub priority: i32,
}

pub struct Table {
    name: Attributes,
    batch: Batch,
}

impl Table {
    /// An empty table in the family of the pod's address, which takes the place of any of that name.
    pub fn replacing(name: &str, pod: IpAddr, chains: &[Chain]) -> Self {
        let (name, mut batch) = (Attributes::default().text(1, name), Batch::new(family(pod).number));
        // Creating the table first lets the delete succeed whether or not it was there.
        for change in [NEW_TABLE, DELETE_TABLE, NEW_TABLE] {
            batch.add(change, name.clone());
        }
        for chain in chains {
            let hook = Attributes::default().number(1, chain.hook).number(2, chain.priority.cast_unsigned());
            batch.add(NEW_CHAIN, name.clone().text(3, chain.name).nested(4, &hook).text(7, "nat"));
        }
        Self { name, batch }
    }

    pub fn add(&mut self, chain: &Chain, Rule { expressions, .. }: Rule) {
        self.batch.add(NEW_RULE, self.name.clone().text(2, chain.name).nested(4, &expressions));
    }

    pub fn commit(self) -> io::Result<()> {
        self.batch.commit()
    }
}

/// Conditions, and then what is done to a connection that meets them all.
pub struct Rule {
    pod: IpAddr,
    expressions: Attributes,
}

impl Rule {
    pub fn tcp_to_port(pod: IpAddr, port: u16) -> Self {
        let rule = Self { pod, expressions: Attributes::default() }.load_meta(META_PROTOCOL).compare(EQUAL, &[TCP]);
        rule.compare_header(TRANSPORT_HEADER, 2, EQUAL, &port.to_be_bytes())
    }

    pub fn with_time_to_live(self, hops: u8) -> Self {
        let at = family(self.pod).time_to_live_at;
        self.compare_header(NETWORK_HEADER, at, EQUAL, &[hops])
    }

    pub fn bound_for_pod(self) -> Self {
        let (at, pod) = (family(self.pod).destination_at, self.pod_bytes());
        self.compare_header(NETWORK_HEADER, at, EQUAL, &pod)
    }

    pub fn not_sent_from_pod(self) -> Self {
        let (at, pod) = (family(self.pod).source_at, self.pod_bytes());
        self.compare_header(NETWORK_HEADER, at, NOT_EQUAL, &pod)
    }

    pub fn sent_by_user(self, user: u32) -> Self {
        self.load_meta(META_USER).compare(EQUAL, &user.to_ne_bytes())
    }

    /// The port before any translation.
    pub fn first_sent_to_port(self, port: u16) -> Self {
        self.load_original(CONNTRACK_DESTINATION_PORT).compare(EQUAL, &port.to_be_bytes())
    }

    /// Sends the connection to this port of the interface that it came in on.
    pub fn redirect(self, port: u16) -> Self {
        self.load(FIRST_REGISTER, &port.to_be_bytes()).then("redir", &into_first_register())
    }

    pub fn send_to_pod(self, port: u16) -> Self {
        let (pod, nat) = (self.pod_bytes(), self.nat(DESTINATION_NAT).number(5, SECOND_REGISTER));
        self.load(FIRST_REGISTER, &pod).load(SECOND_REGISTER, &port.to_be_bytes()).then("nat", &nat)
    }

    /// Makes the address that the connection was sent to its source.
    pub fn come_from_first_destination(self) -> Self {
        let nat = self.nat(SOURCE_NAT);
        self.load_original(CONNTRACK_DESTINATION).then("nat", &nat)
    }

    /// A translation to the address in the first register.
    fn nat(&self, kind: u32) -> Attributes {
        Attributes::default().number(1, kind).number(2, family(self.pod).number.into()).number(3, FIRST_REGISTER)
    }

    fn pod_bytes(&self) -> Vec<u8> {
        match self.pod {
            IpAddr::V4(ip) => ip.octets().into(),
            IpAddr::V6(ip) => ip.octets().into(),
        }
    }

    fn load(self, register: u32, value: &[u8]) -> Self {
        self.then("immediate", &Attributes::default().number(1, register).nested(2, &data(value)))
    }

    fn load_meta(self, key: u32) -> Self {
        self.then("meta", &into_first_register().number(2, key))
    }

    fn load_original(self, key: u32) -> Self {
        self.then("ct", &into_first_register().number(2, key).bytes(3, &[ORIGINAL_DIRECTION]))
    }

    fn compare_header(self, header: u32, offset: u32, operator: u32, value: &[u8]) -> Self {
        let length = u32::try_from(value.len()).expect("an address is the longest value");
        let field = into_first_register().number(2, header).number(3, offset).number(4, length);
        self.then("payload", &field).compare(operator, value)
    }

    fn compare(self, operator: u32, value: &[u8]) -> Self {
        self.then("cmp", &into_first_register().number(2, operator).nested(3, &data(value)))
    }

    fn then(self, name: &str, arguments: &Attributes) -> Self {
        let expression = Attributes::default().text(1, name).nested(2, arguments);
        Self { expressions: self.expressions.nested(1, &expression), ..self }
    }
}

/// Most expressions name their register first.
fn into_first_register() -> Attributes {
    Attributes::default().number(1, FIRST_REGISTER)
}

fn data(value: &[u8]) -> Attributes {
    Attributes::default().bytes(1, value)
}
