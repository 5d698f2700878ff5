//! One client's HTTP/2 connections to the application and to a peer. Each is opened when a stream needs it.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};

use h2::client::{Builder, Connection, SendRequest};
use tokio::sync::Mutex;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::body::Chunk;
use super::transport::Transport;
use super::{CONNECTION_WINDOW, MAX_HEADER_LIST, STREAM_WINDOW};
use crate::proxy::Port;
use crate::proxy::budget::Pressure;
use crate::proxy::upstream::Route;

pub struct Upstreams {
    pub port: Rc<Port>,
    client_address: IpAddr,
    /// In the order of [`Route`].
    links: [RefCell<Option<Rc<Link>>>; 2],
    /// Held while a connection is opened, so that the streams which arrive meanwhile share it.
    opening: [Mutex<()>; 2],
    application_left: Cell<bool>,
    client: RefCell<Option<Waker>>,
}

/// Dropping it closes the connection, once its streams have ended.
struct Link(RefCell<SendRequest<Chunk>>);

impl Upstreams {
    pub fn new(port: Rc<Port>, client_address: IpAddr) -> Self {
        let (links, opening, application_left, client) = Default::default();
        Self { port, client_address, links, opening, application_left, client }
    }

    /// Whether the application has sent GOAWAY or hung up. It may want its clients spread anew, so the client is told.
    pub fn application_has_left(&self) -> bool {
        self.application_left.get()
    }

    pub fn wake_when_application_leaves(&self, client: &Waker) {
        self.client.replace(Some(client.clone()));
    }

    /// A handle for one stream, if the connection is open.
    pub fn open_sender(&self, route: Route) -> Option<SendRequest<Chunk>> {
        self.links[route as usize].borrow().as_ref().map(|link| link.0.borrow().clone())
    }

    pub async fn sender(self: &Rc<Self>, route: Route) -> Result<SendRequest<Chunk>, Box<dyn Error>> {
        let opened = timeout(self.port.limits().client_timeout, async {
            let _opening = self.opening[route as usize].lock().await;
            match self.open_sender(route) {
                Some(sender) => Ok(sender),
                // The stream ahead has just tried every peer.
                None if route == Route::Peer && self.port.upstream(route).is_down() => Err("no peer is open".into()),
                None => self.open(route).await,
            }
        });
        opened.await?.inspect_err(|error| tracing::debug!("cannot open an HTTP/2 connection: {error}"))
    }

    async fn open(self: &Rc<Self>, route: Route) -> Result<SendRequest<Chunk>, Box<dyn Error>> {
        let transport = Transport::new(self.port.connect(route, self.client_address).await?, &self.port);
        if self.port.pressure() >= Pressure::Critical {
            return Err("the memory budget is spent".into());
        }
        let mut builder = Builder::new();
        builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        builder.max_header_list_size(MAX_HEADER_LIST).enable_push(false).initial_max_send_streams(0);
        let stall_limit = self.port.limits().idle_timeout;
        let mut handshake = pin!(builder.handshake(transport.clone()));
        let (sender, mut connection) =
            transport.drive(stall_limit, |cx| handshake.as_mut().poll(cx)).await.ok_or("stalled")??;
        // No stream is allowed until the server's settings have come.
        let settled = transport.drive(stall_limit, |cx| match Pin::new(&mut connection).poll(cx) {
            Poll::Ready(ended) => Poll::Ready(Err(ended.map_or_else(Box::<dyn Error>::from, |()| "hung up".into()))),
            Poll::Pending if sender.current_max_send_streams() > 0 => Poll::Ready(Ok(())),
            Poll::Pending => Poll::Pending,
        });
        settled.await.ok_or("stalled")??;

        let link = Rc::new(Link(RefCell::new(sender.clone())));
        let driver = Driver { upstreams: Rc::downgrade(self), route, link: Rc::downgrade(&link), connection };
        self.links[route as usize].replace(Some(link));
        let mut driver = Box::new(driver);
        spawn_local(async move {
            transport.drive(stall_limit, |cx| driver.poll(cx)).await;
            driver.retire();
            drop(driver);
            Box::pin(transport.close()).await;
        });
        Ok(sender)
    }
}

/// Runs one upstream connection.
struct Driver {
    upstreams: Weak<Upstreams>,
    route: Route,
    link: Weak<Link>,
    connection: Connection<Transport, Chunk>,
}

impl Driver {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let ended = Pin::new(&mut self.connection).poll(cx).map(drop);
        let refuses_streams = |link: Rc<Link>| matches!(link.0.borrow_mut().poll_ready(cx), Poll::Ready(Err(_)));
        if self.link.upgrade().is_some_and(refuses_streams) {
            self.retire();
        }
        ended
    }

    /// Keeps further streams off this connection.
    fn retire(&self) {
        let Some(upstreams) = self.upstreams.upgrade().filter(|_| self.link.strong_count() > 0) else { return };
        upstreams.links[self.route as usize].take();
        if self.route == Route::Application {
            upstreams.application_left.set(true);
            if let Some(client) = upstreams.client.take() {
                client.wake();
            }
        }
    }
}
