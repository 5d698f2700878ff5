//! Reads HTTP/1.1 heads and writes them out again in one spelling, so that both peers see what the sidecar saw.

use std::mem::MaybeUninit;

use httparse::{Header, ParserConfig, Status};

use super::body::Body;
use crate::proxy::MAX_HEAD;
use crate::proxy::respond::Refusal;

const MAX_HEADERS: usize = 256;

pub struct Request<'a> {
    pub length: usize,
    pub method: &'a str,
    pub target: &'a str,
    pub body: Body,
    pub connection: Connection,
    pub expects_continue: bool,
    pub upgrade: bool,
    pub http_1_0: bool,
}

/// What a request means for the connections that carry it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connection {
    /// The client ends its connection after this exchange.
    pub closes: bool,
    /// The upstream connection must not go to another client: it has been told to close, or it carries a login.
    pub private: bool,
}

pub struct Response {
    pub length: usize,
    pub status: u16,
    pub body: Body,
    /// What the upstream says of its connection, if anything.
    pub keep_alive: Option<bool>,
}

/// Reads a request head and appends it to `out`. `None` means that it is not complete yet.
pub fn request<'a>(bytes: &'a [u8], out: &mut Vec<u8>) -> Result<Option<Request<'a>>, Refusal> {
    let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut []);
    let length = match head.parse_with_uninit_headers(bytes, &mut headers) {
        Ok(Status::Complete(length)) if length <= MAX_HEAD => length,
        Ok(Status::Partial) if bytes.len() <= MAX_HEAD => return Ok(None),
        Ok(_) | Err(httparse::Error::TooManyHeaders) => return Err(Refusal::HEAD_TOO_LARGE),
        Err(_) if head.version.is_none() => return Err(Refusal::NOT_HTTP),
        Err(_) => return Err(Refusal::malformed("the request's headers are malformed")),
    };
    let (method, target, old) =
        (head.method.unwrap_or_default(), head.path.unwrap_or_default(), head.version == Some(0));
    let facts = Facts::of(head.headers).map_err(Refusal::malformed)?;
    let body = match (facts.coding, facts.length) {
        (None, length) => Body::Length(length.unwrap_or(0)),
        (Some(Coding::Chunked), None) if !old => Body::CHUNKED,
        (Some(_), _) => return Err(Refusal::malformed("the request's Transfer-Encoding leaves its length in doubt")),
    };

    for part in [method, " ", target, if old { " HTTP/1.0\r\n" } else { " HTTP/1.1\r\n" }] {
        out.extend_from_slice(part.as_bytes());
    }
    // After an upgrade to HTTP/2 the gate could not see the requests. Servers may ignore the offer, so clients cope.
    let h2c = facts.upgrade.is_some_and(|offer| tokens(offer).any(|token| token.eq_ignore_ascii_case(b"h2c")));
    let upgrade = facts.upgrade.is_some() && !h2c;
    let closes = !facts.keep_alive.unwrap_or(!old);
    // A client's wish to close is kept from the upstream, whose connection can then serve the next client.
    let rewrites = h2c || (closes && !upgrade && !facts.other_connection_options);
    write_headers(head.headers, if rewrites { &["upgrade", "http2-settings", "connection"] } else { &[] }, out);
    out.extend_from_slice(if rewrites && old { b"connection: keep-alive\r\n\r\n" } else { b"\r\n" });
    let connection = Connection { closes, private: facts.logs_in || (closes && !rewrites) };
    let expects_continue = facts.expect;
    Ok(Some(Request { length, method, target, body, connection, expects_continue, upgrade, http_1_0: old }))
}

/// Reads a response head and appends it to `out`. With `close`, a final response says that the connection ends.
pub fn response(bytes: &[u8], close: bool, out: &mut Vec<u8>) -> Result<Option<Response>, Refusal> {
    let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut head = httparse::Response::new(&mut []);
    let length = match ParserConfig::default().parse_response_with_uninit_headers(&mut head, bytes, &mut headers) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) if bytes.len() <= MAX_HEAD => return Ok(None),
        _ => return Err(Refusal::BAD_ANSWER),
    };
    let status = head.code.unwrap_or_default();
    let facts = Facts::of(head.headers).map_err(|_| Refusal::BAD_ANSWER)?;
    let body = match (status, facts.coding, facts.length) {
        (..200 | 204 | 304, ..) => Body::DONE,
        (_, Some(Coding::Chunked), _) => Body::CHUNKED,
        (_, None, Some(length)) => Body::Length(length),
        (_, Some(Coding::Other), _) | (_, None, None) => Body::UntilClose,
    };

    let line = bytes.trim_ascii_start();
    let line = &line[..line.iter().position(|b| matches!(b, b'\r' | b'\n')).unwrap_or(0)];
    out.extend_from_slice(line);
    out.extend_from_slice(b"\r\n");
    let close = close && status >= 200;
    write_headers(head.headers, if close { &["connection", "keep-alive"] } else { &[] }, out);
    out.extend_from_slice(if close { b"connection: close\r\n\r\n" } else { b"\r\n" });
    let keep_alive = facts.keep_alive.or((head.version == Some(0)).then_some(false));
    Ok(Some(Response { length, status, body, keep_alive }))
}

/// What the headers say about framing and about the connection.
#[derive(Default)]
struct Facts<'a> {
    length: Option<u64>,
    coding: Option<Coding>,
    /// What `Connection` asks for, if anything.
    keep_alive: Option<bool>,
    other_connection_options: bool,
    /// The request logs in with a scheme that ties the login to the connection.
    logs_in: bool,
    expect: bool,
    upgrade: Option<&'a [u8]>,
}

/// The last transfer coding.
#[derive(Clone, Copy)]
enum Coding {
    Chunked,
    Other,
}

impl<'a> Facts<'a> {
    fn of(headers: &[Header<'a>]) -> Result<Self, &'static str> {
        let mut facts = Self::default();
        for &Header { name, value } in headers {
            if name.eq_ignore_ascii_case("content-length") {
                let length = number(value).filter(|&length| facts.length.is_none_or(|earlier| earlier == length));
                facts.length = Some(length.ok_or("Content-Length is not one number")?);
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                // Some servers take such a value for unreadable, and so for not chunked.
                if !value.is_ascii() {
                    return Err("Transfer-Encoding is not ASCII");
                }
                let chunked = tokens(value).last().is_some_and(|last| last.eq_ignore_ascii_case(b"chunked"));
                let coding = if chunked { Coding::Chunked } else { Coding::Other };
                if facts.coding.replace(coding).is_some() {
                    return Err("Transfer-Encoding is given twice");
                }
            } else if name.eq_ignore_ascii_case("connection") {
                for token in tokens(value) {
                    if token.eq_ignore_ascii_case(b"close") {
                        facts.keep_alive = Some(false);
                    } else if token.eq_ignore_ascii_case(b"keep-alive") {
                        facts.keep_alive.get_or_insert(true);
                    } else {
                        facts.other_connection_options = true;
                    }
                }
            } else if name.eq_ignore_ascii_case("authorization") {
                let scheme = value.split(|&b| b == b' ').next().unwrap_or_default();
                facts.logs_in |= scheme.eq_ignore_ascii_case(b"ntlm") || scheme.eq_ignore_ascii_case(b"negotiate");
            } else if name.eq_ignore_ascii_case("expect") {
                facts.expect = true;
            } else if name.eq_ignore_ascii_case("upgrade") && facts.upgrade.replace(value).is_some() {
                return Err("Upgrade is given twice");
            }
        }
        Ok(facts)
    }
}

fn write_headers(headers: &[Header<'_>], except: &[&str], out: &mut Vec<u8>) {
    for header in headers.iter().filter(|header| !except.iter().any(|name| header.name.eq_ignore_ascii_case(name))) {
        out.extend_from_slice(header.name.as_bytes());
        out.extend_from_slice(b": ");
        out.extend_from_slice(header.value);
        out.extend_from_slice(b"\r\n");
    }
}

fn tokens(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|&b| b == b',').map(<[u8]>::trim_ascii)
}

fn number(value: &[u8]) -> Option<u64> {
    let digit = |sum: u64, &b: &u8| sum.checked_mul(10)?.checked_add(char::from(b).to_digit(10)?.into());
    value.iter().try_fold(0, digit).filter(|_| !value.is_empty())
}
