//! Every answer that the sidecar gives in the application's place.
//!
//! Whatever a client should try elsewhere is 502, 503 or gRPC UNAVAILABLE, which ingest clients all retry. Some drop
//! their data on 429 or 500.

use std::io::Write;

use http::{HeaderMap, HeaderValue, Response, header};

/// An HTTP/1.1 connection always closes afterwards, so that a retry can reach another pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The code and its reason phrase.
    status: &'static str,
    message: &'static str,
}

const UNAVAILABLE: &str = "503 Service Unavailable";

impl Refusal {
    pub const CLOSED: Self = Self { status: UNAVAILABLE, message: "this pod is draining and takes no writes" };
    pub const OVERLOADED: Self =
        Self { status: UNAVAILABLE, message: "this pod is draining and has too little memory for more requests" };
    pub const NO_ANSWER: Self = Self { status: "502 Bad Gateway", message: "the application did not answer" };
    pub const BAD_ANSWER: Self =
        Self { status: "502 Bad Gateway", message: "the application's answer is not HTTP/1.1" };
    pub const NOT_HTTP: Self = Self::malformed("the request is not HTTP");
    pub const SLOW: Self = Self { status: "408 Request Timeout", message: "the request arrived too slowly" };
    pub const HEAD_TOO_LARGE: Self = Self {
        status: "431 Request Header Fields Too Large",
        message: "a request may have 256 headers and 64 KiB of them",
    };

    pub const fn malformed(message: &'static str) -> Self {
        Self { status: "400 Bad Request", message }
    }

    pub fn write_http1(self, head_only: bool, out: &mut Vec<u8>) {
        let Self { status, message } = self;
        let body = format!("drainwell: {message}\n");
        let retry = if status == UNAVAILABLE { "retry-after: 1\r\n" } else { "" };
        let _ = write!(
            out,
            "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n{retry}connection: close\r\n\r\n{}",
            body.len(),
            if head_only { "" } else { &body },
        );
    }

    /// The one header block that makes up the answer over HTTP/2.
    pub fn http2_response(self, grpc: bool) -> Response<()> {
        let mut response = Response::new(());
        if grpc {
            *response.headers_mut() = self.grpc_trailers();
            response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        } else {
            *response.status_mut() = self.status[..3].parse().expect("a status starts with its code");
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
            response.headers_mut().insert(header::CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        response
    }

    /// UNAVAILABLE, which is also what a gRPC client makes of a lost connection.
    pub fn grpc_trailers(self) -> HeaderMap {
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", HeaderValue::from_static("14"));
        trailers.insert("grpc-message", HeaderValue::from_static(self.message));
        trailers
    }
}
