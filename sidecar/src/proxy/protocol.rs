//! What the relay asks of a protocol. A protocol does no I/O: it is given bytes and leaves bytes and commands.

use std::time::Duration;

use tokio::time::Instant;

use super::Port;
use super::gate::Permit;
use super::outgoing::Outgoing;
use super::respond::Refusal;
use super::upstream::Route;

pub trait Protocol {
    /// Takes what it can of the client's bytes and returns how many. The rest is offered again later.
    fn client_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize;
    /// The same for the upstream's bytes.
    fn upstream_sent(&mut self, bytes: &[u8], turn: &mut Turn<'_>) -> usize;

    /// The client closed its side.
    fn client_ended(&mut self, turn: &mut Turn<'_>);
    /// The client's connection was reset, before or after it closed its side.
    fn client_reset(&mut self, turn: &mut Turn<'_>);
    fn upstream_ended(&mut self, turn: &mut Turn<'_>);
    fn upstream_reset(&mut self, turn: &mut Turn<'_>);
    fn gate_moved(&mut self, turn: &mut Turn<'_>);
    /// Ends the connection, and tells the client why if the protocol has a way to.
    fn refuse(&mut self, refusal: Refusal, turn: &mut Turn<'_>);

    /// Whether to read more from the client, given whether earlier bytes still wait to be taken.
    fn reads_client(&self, waiting: bool) -> bool;
    /// Whether this pod's application has a write that it has not finished with. The relay holds the permit for it.
    fn is_writing(&self) -> bool;
    /// The writes for which the protocol holds permits itself.
    fn own_writes(&self) -> usize {
        0
    }
    /// How long the write still counts as in flight, now that its client has reset it.
    fn wait_after_reset(&self) -> Duration;
    /// Whether no request is open.
    fn is_idle(&self) -> bool;
    /// Whether an upstream connection that has served other clients will do.
    fn may_borrow(&self) -> bool {
        false
    }
    /// About how much memory it holds beyond its own size.
    fn held(&self) -> usize {
        0
    }

    /// When [`Protocol::expired`] is due. `active` is when bytes last moved, or `None` while some wait to be sent.
    fn deadline(&self, port: &Port, active: Option<Instant>) -> Option<Instant>;
    fn expired(&mut self, active: Option<Instant>, turn: &mut Turn<'_>);
}

/// What a protocol works with during one call.
pub struct Turn<'a> {
    pub port: &'a Port,
    pub now: Instant,
    /// The client is the sidecar of a closed pod.
    pub from_peer: bool,
    /// Where the upstream connection leads.
    pub route: Route,
    pub to_client: &'a mut Outgoing,
    pub to_upstream: &'a mut Outgoing,
    pub commands: Commands,
}

/// What the relay is to do after the call.
#[derive(Default)]
pub struct Commands {
    /// Where the bytes for the upstream go from now on.
    pub route: Option<Route>,
    /// Half-close towards the client, once what it is owed has been sent.
    pub end_client: bool,
    /// Reset the client, and go on with the upstream alone.
    pub reset_client: bool,
    pub upstream: Option<Hangup>,
    pub close: Option<Close>,
    /// A write is over once the upstream has been sent what it is owed.
    pub keep_until_sent: Option<Permit>,
    /// Go on in another protocol, which gets the bytes that were not taken.
    pub switch: Option<Box<dyn Protocol>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hangup {
    /// Half-close, once what it is owed has been sent.
    End,
    /// Close at once. The next bytes for the upstream open a new connection.
    Drop,
    /// Another client may have the connection.
    Release,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Close {
    /// Send what is owed, then read the client to its end, so that a reset does not overtake the answer.
    Gently,
    /// Send what is owed and close. The client has said that it sends nothing more.
    Plainly,
    /// Send what is owed, then reset both ends, so that neither takes the stream for whole.
    Reset,
    /// Reset both ends at once.
    Abort,
    /// Hand the client over to `h2`, with the bytes that were not taken.
    ToHttp2,
    /// Connect a raw stream to the application again, now that a peer has said whose it is.
    ToReconnect,
}

impl Turn<'_> {
    pub fn close(&mut self, how: Close) {
        self.commands.close = Some(how);
    }
}
