//! Hands the upstream connection of an HTTP/1.1 client that has left to the next one, or to the next from the same
//! address where the far end has been told it.
//!
//! A write cannot be sent twice, so a connection that the application closes just as it is reused costs a 502. And an
//! application with few workers serves nobody else while a worker waits on an idle connection. So connections are
//! reused only once a trial has shown that neither happens, and only while they are too young for any idle timeout.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use super::Route;
use crate::proxy::Port;
use crate::proxy::socket::Socket;

const MAX_AGE: Duration = Duration::from_secs(1);
const MAX_REUSES: u32 = 200;
const MAX_IDLE: usize = 128;
/// A trial leaves one connection idle for this long. It must stay open, and another must be answered meanwhile.
const TRIAL: Duration = Duration::from_millis(100);
const NEXT_TRIAL_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Pool {
    /// Each with the client that it is tied to.
    idle: RefCell<Vec<(Option<IpAddr>, Socket)>>,
    trust: Cell<Trust>,
    sweeping: Cell<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Trust {
    #[default]
    Untried,
    OnTrial {
        another_answered: bool,
    },
    Earned,
    Lost {
        at: Instant,
    },
}

impl Pool {
    pub fn take(&self, tied_to: Option<IpAddr>, now: Instant) -> Option<Socket> {
        let mut idle = self.idle.borrow_mut();
        let next = || idle.iter().rposition(|(client, _)| *client == tied_to).map(|at| idle.remove(at).1);
        let mut socket = std::iter::from_fn(next).find(|socket| is_usable(socket, now))?;
        socket.reuses += 1;
        Some(socket)
    }

    /// A connection from the pool has ended without an answer.
    pub fn distrust(&self) {
        self.trust.set(Trust::Lost { at: Instant::now() });
        self.idle.take();
    }
}

impl Port {
    /// Takes a connection whose last exchange is complete, and keeps or closes it.
    pub(in crate::proxy) fn release(self: &Rc<Self>, route: Route, client: IpAddr, socket: Socket) {
        let pool = &self.upstream(route).pool;
        match pool.trust.get() {
            Trust::Earned if socket.reuses < MAX_REUSES && pool.idle.borrow().len() < MAX_IDLE => {
                pool.idle.borrow_mut().push((self.tied_to(route, client), socket));
                if !pool.sweeping.replace(true) {
                    spawn_local(Rc::clone(self).sweep(route));
                }
            }
            Trust::Earned => {}
            Trust::Lost { at } if at.elapsed() < NEXT_TRIAL_AFTER => {}
            Trust::OnTrial { .. } => pool.trust.set(Trust::OnTrial { another_answered: true }),
            Trust::Untried | Trust::Lost { .. } => {
                pool.trust.set(Trust::OnTrial { another_answered: false });
                spawn_local(Rc::clone(self).trial(route, socket));
            }
        }
    }

    async fn trial(self: Rc<Self>, route: Route, socket: Socket) {
        sleep(TRIAL).await;
        let trust = &self.upstream(route).pool.trust;
        let passed = trust.get() == Trust::OnTrial { another_answered: true } && socket.peek(&mut [0]).is_none();
        trust.set(if passed { Trust::Earned } else { Trust::Lost { at: Instant::now() } });
    }

    /// Closes connections that have grown old in the pool, until it is empty.
    async fn sweep(self: Rc<Self>, route: Route) {
        let pool = &self.upstream(route).pool;
        while !pool.idle.borrow().is_empty() {
            sleep(MAX_AGE / 4).await;
            pool.idle.borrow_mut().retain(|(_, socket)| socket.opened.elapsed() < MAX_AGE);
        }
        pool.sweeping.set(false);
    }
}

fn is_usable(socket: &Socket, now: Instant) -> bool {
    now < socket.opened + MAX_AGE && socket.peek(&mut [0]).is_none()
}
