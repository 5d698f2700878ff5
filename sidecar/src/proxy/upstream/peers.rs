//! Finds an open pod to take a late write.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use super::Route;
use super::greeting::{Answer, Question};
use crate::proxy::pipe::Pipe;
use crate::proxy::socket::Socket;
use crate::proxy::{MAX_HEAD, Port};

/// How long one peer gets to accept the connection and answer the greeting.
const PEER_TIMEOUT: Duration = Duration::from_secs(2);

struct Candidate {
    /// `HOST:PORT`.
    address: String,
    /// Who must answer there. An address from `--forward-to` is taken on trust.
    expected: Option<Answer>,
    /// The coordinator gives one if that pod shows its application each client's address.
    pass: Option<String>,
}

impl Port {
    /// Tries each peer once, starting with a different one each time. The error says why each has failed.
    pub(super) async fn connect_to_peer(self: &Rc<Self>, client: Option<IpAddr>) -> io::Result<Pipe> {
        let mut candidates = self.candidates();
        let next = &self.upstream(Route::Peer).next_peer;
        let first = next.replace(next.get().wrapping_add(1)).checked_rem(candidates.len()).unwrap_or(0);
        candidates.rotate_left(first);
        let mut failures = Vec::new();
        for candidate in &candidates {
            match tokio::time::timeout(PEER_TIMEOUT, self.greet(candidate, client)).await {
                Ok(Ok(pipe)) => return Ok(pipe),
                Ok(Err(error)) => failures.push(format!("{}: {error}", candidate.address)),
                Err(_) => failures.push(format!("{}: no sidecar answered in time", candidate.address)),
            }
        }
        Err(io::Error::other(if failures.is_empty() { "no pod is open".to_owned() } else { failures.join("; ") }))
    }

    /// Pods of one workload listen on the same ports.
    fn candidates(&self) -> Vec<Candidate> {
        let peers = self.proxy.peers.borrow();
        let named = peers.iter().map(|peer| Candidate {
            address: SocketAddr::new(peer.ip, self.proxied.listen.port).to_string(),
            expected: Some(Answer { uid: peer.uid.clone(), target: self.proxied.target.port }),
            pass: peer.pass.clone(),
        });
        named
            .chain(self.forward_to.iter().map(|address| Candidate {
                address: address.clone(),
                expected: None,
                pass: None,
            }))
            .collect()
    }

    async fn greet(self: &Rc<Self>, candidate: &Candidate, client: Option<IpAddr>) -> io::Result<Pipe> {
        let mut connected = Err(io::Error::other("the name has no address"));
        for address in tokio::net::lookup_host(&candidate.address).await? {
            connected = self.upstream(Route::Peer).source_ports.connect(address.into()).await;
            if connected.is_ok() {
                break;
            }
        }
        let mut pipe = Pipe::new(Socket::upstream(connected?, self, Route::Peer));
        let question = match (client, &candidate.pass) {
            (Some(client), Some(pass)) => Question::For { client, pass },
            _ => Question::Plain,
        };
        let mut unasked = question.to_bytes();
        let answer = poll_fn(|cx| {
            pipe.send(cx, &std::mem::take(&mut unasked));
            while pipe.flush(cx) {}
            let mut buffer = [0; 4096];
            while let Some(count) = pipe.read(cx, &mut buffer) {
                pipe.unread.extend_from_slice(&buffer[..count]);
                if let Some(answer) = question.take_answer(&mut pipe.unread) {
                    return Poll::Ready(Ok(answer));
                }
                if count == 0 || pipe.unread.len() > MAX_HEAD {
                    return Poll::Ready(Err(io::Error::other("it is not an open pod's sidecar")));
                }
            }
            Poll::Pending
        })
        .await?;
        match &candidate.expected {
            Some(expected) if expected.uid != answer.uid => Err(io::Error::other("another pod has that address now")),
            Some(expected) if expected.target != answer.target => Err(io::Error::other("it gates another port there")),
            _ => Ok(pipe),
        }
    }
}
