//! Has hyper read one HTTP/1.1 message from memory, with no runtime.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::service::service_fn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Whole,
    WantsMore,
    Refused,
}

pub fn request(message: &[u8]) -> Reading {
    let reading = Cell::new(Reading::WantsMore);
    let service = service_fn(|request: Request<Incoming>| async {
        reading.set(read_to_end(request.into_body()).await);
        std::future::pending::<Result<Response<Empty<Bytes>>, Infallible>>().await
    });
    let connection = Connection { unread: message.to_vec().into(), may_read: true };
    let mut server = pin!(hyper::server::conn::http1::Builder::new().serve_connection(connection, service));
    for _ in 0..polls(message) {
        if server.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            return Reading::Refused;
        }
        if reading.get() != Reading::WantsMore {
            break;
        }
    }
    reading.get()
}

pub fn response(message: &[u8]) -> Reading {
    let cx = &mut Context::from_waker(Waker::noop());
    let connection = Connection { unread: message.to_vec().into(), may_read: false };
    let Poll::Ready(Ok((mut sender, client))) = pin!(hyper::client::conn::http1::handshake(connection)).poll(cx) else {
        unreachable!("an HTTP/1.1 handshake does no I/O")
    };
    let mut client = Some(client);
    let mut exchange = pin!(async {
        match sender.send_request(Request::new(Empty::<Bytes>::new())).await {
            Ok(response) => read_to_end(response.into_body()).await,
            Err(_) => Reading::Refused,
        }
    });
    for _ in 0..polls(message) {
        if let Poll::Ready(reading) = exchange.as_mut().poll(cx) {
            return reading;
        }
        client.take_if(|client| Pin::new(client).poll(cx).is_ready());
    }
    Reading::WantsMore
}

/// Each poll passes at least one chunk on, and a chunk takes six bytes.
fn polls(message: &[u8]) -> usize {
    8 + message.len() / 6
}

async fn read_to_end(body: Incoming) -> Reading {
    if body.collect().await.is_ok() { Reading::Whole } else { Reading::Refused }
}

/// Gives its bytes and then stays open.
struct Connection {
    unread: Bytes,
    /// A response may be read only after its request has been written.
    may_read: bool,
}

impl Read for Connection {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context<'_>, mut buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() || !self.may_read {
            return Poll::Pending;
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl Write for Connection {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.may_read = true;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
