//! A small server, plain or with TLS, that keeps each request whole and answers as the test last said.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// A status and a body.
type Answer = (u16, Arc<str>);

#[derive(Clone, Default)]
pub struct StandIn {
    pub port: u16,
    /// By the start of the request line. Anything else gets 404.
    answers: Arc<Mutex<HashMap<String, Answer>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl StandIn {
    pub fn start() -> Self {
        Self::listen(None)
    }

    /// Its certificate is its own, and for another name.
    #[expect(deprecated, reason = "ring is the project's one provider")]
    pub fn with_tls() -> Self {
        let made = rcgen::generate_simple_self_signed(["search.example".to_owned()]).unwrap();
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], made.signing_key.serialize_der().try_into().unwrap());
        Self::listen(Some(Arc::new(config.unwrap())))
    }

    pub fn answer(&self, request: &str, status: u16, body: &str) {
        self.answers.lock().unwrap().insert(format!("{request} "), (status, body.into()));
    }

    /// The requests that start so, each with its head and body.
    pub fn requests(&self, start: &str) -> Vec<String> {
        self.requests.lock().unwrap().iter().filter(|request| request.starts_with(start)).cloned().collect()
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stand_in = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let server = stand_in.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = match tls.clone() {
                    Some(config) => server.serve(StreamOwned::new(ServerConnection::new(config).unwrap(), stream)),
                    None => server.serve(stream),
                };
            }
        });
        stand_in
    }

    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let (mut stream, mut request) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut request)? > 2 {}
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut request)?;
        let found =
            self.answers.lock().unwrap().iter().find(|(start, _)| request.starts_with(*start)).map(|a| a.1.clone());
        let (status, body) = found.unwrap_or((404, "".into()));
        self.requests.lock().unwrap().push(request);
        write!(stream.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
        stream.get_mut().flush()
    }
}
