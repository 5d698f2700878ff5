//! An application on hyper that records what reaches it and answers as the test says.
//!
//! `/echo` streams the request back, with its `x-noise` header, and ends with gRPC trailers. Any other path reads the whole body first.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};

use super::RUNTIME;
use super::stream::Feed;

#[derive(Clone)]
pub struct App {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    begun: Vec<String>,
    done: Vec<String>,
    headers: HeaderMap,
    bytes: usize,
    /// Where each connection came from.
    callers: Vec<String>,
    answers: HashMap<String, (u16, String)>,
    held: HashSet<String>,
}

impl App {
    pub fn start() -> Self {
        Self::start_on("127.0.0.1")
    }

    pub fn start_on(ip: &str) -> Self {
        Self::start_at(ip, 0)
    }

    pub fn start_at(ip: &str, port: u16) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind((ip, port))).unwrap();
        let app = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let server = app.clone();
        RUNTIME.spawn(async move {
            while let Ok((stream, from)) = listener.accept().await {
                server.state().callers.push(from.ip().to_canonical().to_string());
                tokio::spawn(server.clone().connection(stream));
            }
        });
        app
    }

    /// Requests, as `POST /push`, whose head has arrived.
    pub fn begun(&self) -> Vec<String> {
        self.state().begun.clone()
    }

    /// Requests that have been handled in full.
    pub fn done(&self) -> Vec<String> {
        self.state().done.clone()
    }

    pub fn bytes(&self) -> usize {
        self.state().bytes
    }

    pub fn connections(&self) -> usize {
        self.state().callers.len()
    }

    /// The address that the latest connection came from.
    pub fn caller(&self) -> String {
        self.state().callers.last().cloned().unwrap_or_default()
    }

    /// The headers of the latest request.
    pub fn headers(&self) -> HeaderMap {
        self.state().headers.clone()
    }

    pub fn answer(&self, request: &str, status: u16, body: &str) {
        self.state().answers.insert(request.to_owned(), (status, body.to_owned()));
    }

    /// Makes such requests wait until they are released.
    pub fn hold(&self, request: &str) {
        self.state().held.insert(request.to_owned());
    }

    pub fn release(&self, request: &str) {
        self.state().held.remove(request);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn connection(self, stream: TcpStream) {
        stream.set_nodelay(true).unwrap();
        let mut start = [0; 3];
        while matches!(stream.peek(&mut start).await, Ok(1 | 2)) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        // In a task of its own, so that the work goes on when the client hangs up, as in a Go server.
        let service = service_fn(move |request| tokio::spawn(self.clone().handle(request)));
        let _ = if start == *b"PRI" {
            http2::Builder::new(TokioExecutor::new())
                .enable_connect_protocol()
                .serve_connection(TokioIo::new(stream), service)
                .await
        } else {
            http1::Builder::new().serve_connection(TokioIo::new(stream), service).await
        };
    }

    async fn handle(self, request: Request<Incoming>) -> Response<Feed> {
        let name = format!("{} {}", request.method(), request.uri().path());
        self.state().begun.push(name.clone());
        self.state().headers = request.headers().clone();
        let (sender, feed) = Feed::new();
        let mut body = request.into_body();
        if name.ends_with(" /echo") {
            let mut response = Response::new(feed);
            let noise = self.state().headers.remove("x-noise");
            response.headers_mut().extend(noise.map(|value| (HeaderName::from_static("x-noise"), value)));
            tokio::spawn(async move {
                while let Some(Ok(frame)) = body.frame().await {
                    self.state().bytes += frame.data_ref().map_or(0, Bytes::len);
                    let _ = sender.send(frame.into_data().map_or_else(|_| Frame::data("trailers".into()), Frame::data));
                }
                let status = ("grpc-status".parse().unwrap(), HeaderValue::from_static("0"));
                let _ = sender.send(Frame::trailers(HeaderMap::from_iter([status])));
            });
            return response;
        }
        while let Some(frame) = body.frame().await {
            let Ok(frame) = frame else { return Response::builder().status(400).body(feed).unwrap() };
            self.state().bytes += frame.data_ref().map_or(0, Bytes::len);
        }
        while self.state().held.contains(&name) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let (status, text) = self.state().answers.get(&name).cloned().unwrap_or((200, "ok".to_owned()));
        self.state().done.push(name);
        let _ = sender.send(Frame::data(text.into()));
        Response::builder().status(status).header("x-from", "the application").body(feed).unwrap()
    }
}
