//! An HTTP/2 client on hyper, whose request bodies the test feeds piece by piece.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;

use super::{PATIENCE, RUNTIME};

/// A body that ends when its sender is dropped.
pub struct Feed(UnboundedReceiver<Frame<Bytes>>);

impl Feed {
    pub fn new() -> (UnboundedSender<Frame<Bytes>>, Self) {
        let (sender, receiver) = unbounded_channel();
        (sender, Self(receiver))
    }
}

impl Body for Feed {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(cx).map(|frame| frame.map(Ok))
    }
}

pub struct H2 {
    sender: SendRequest<Feed>,
    connection: JoinHandle<hyper::Result<()>>,
}

/// One stream. Dropping it resets the stream.
pub struct Call {
    body: Option<UnboundedSender<Frame<Bytes>>>,
    pending: JoinHandle<hyper::Result<Response<Incoming>>>,
    response: Option<Response<Incoming>>,
}

impl H2 {
    pub fn to(port: u16) -> Self {
        block(async {
            let stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            stream.set_nodelay(true).unwrap();
            let (sender, connection) =
                Builder::new(TokioExecutor::new()).handshake(TokioIo::new(stream)).await.unwrap();
            Self { sender, connection: tokio::spawn(connection) }
        })
    }

    /// Opens a stream, such as `POST /push`, and leaves its body open.
    pub fn open(&mut self, request: &str, headers: &[(&str, &str)]) -> Call {
        let (method, path) = request.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("http://test{path}"));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (body, feed) = Feed::new();
        let pending = RUNTIME.spawn(self.sender.send_request(request.body(feed).unwrap()));
        Call { body: Some(body), pending, response: None }
    }

    pub fn grpc(&mut self, path: &str) -> Call {
        self.open(&format!("POST {path}"), &[("content-type", "application/grpc+proto"), ("te", "trailers")])
    }

    /// The status of a whole exchange, or `None` if the connection did not take it.
    pub fn request(&mut self, request: &str) -> Option<u16> {
        self.open(request, &[]).end().code()
    }

    pub fn is_closed(&self) -> bool {
        self.connection.is_finished()
    }
}

impl Call {
    pub fn send(&mut self, data: impl Into<Bytes>) -> &mut Self {
        let _ = self.body.as_ref().unwrap().send(Frame::data(data.into()));
        self
    }

    pub fn end(&mut self) -> &mut Self {
        self.body = None;
        self
    }

    pub fn end_with(&mut self, trailers: HeaderMap) {
        let _ = self.body.take().unwrap().send(Frame::trailers(trailers));
    }

    pub fn code(&mut self) -> Option<u16> {
        self.response().map(|response| response.status().as_u16())
    }

    pub fn answered(&self) -> bool {
        self.response.is_some()
    }

    pub fn header(&mut self, name: &str) -> Option<String> {
        Some(self.response()?.headers().get(name)?.to_str().unwrap().to_owned())
    }

    /// The next piece of the response, or `None` at its end or when the stream breaks.
    pub fn frame(&mut self) -> Option<Frame<Bytes>> {
        block(self.response()?.body_mut().frame())?.ok()
    }

    /// Whether the response's next piece is a reset, rather than data or a clean end.
    pub fn is_broken(&mut self) -> bool {
        block(self.response().unwrap().body_mut().frame()).is_some_and(|frame| frame.is_err())
    }

    pub fn data(&mut self) -> Option<Bytes> {
        self.frame()?.into_data().ok()
    }

    fn response(&mut self) -> Option<&mut Response<Incoming>> {
        if self.response.is_none() {
            self.response = block(&mut self.pending).unwrap().ok();
        }
        self.response.as_mut()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.pending.abort();
    }
}

fn block<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, future).await }).expect("gave up waiting on HTTP/2")
}
