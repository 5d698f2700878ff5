//! The benchmark's floor: a relay that copies bytes and reads none of them. `bare-relay LISTEN TARGET`.
//!
//! Like the sidecar it has one thread, and a connection holds a buffer only while its reader is behind.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use anyhow::{Result, bail};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpSocket, TcpStream};

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; 256 << 10]);
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let addresses = std::env::args().skip(1).map(|address| address.parse()).collect::<Result<Vec<SocketAddr>, _>>()?;
    let [listen, target] = addresses[..] else { bail!("give two IPv4 addresses with ports: LISTEN TARGET") };
    let socket = TcpSocket::new_v4()?;
    // Accepted connections inherit this.
    socket.set_nodelay(true)?;
    socket.bind(listen)?;
    let listener = socket.listen(4096)?;
    loop {
        tokio::spawn(relay(listener.accept().await?.0, target));
    }
}

async fn relay(mut client: TcpStream, target: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::try_join!(copy(from_client, to_server), copy(from_server, to_client)).map(drop)
}

async fn copy(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    while let Some(unsent) = poll_fn(|context| pass_on(context, &mut from, &to)).await? {
        to.write_all(&unsent).await?;
    }
    to.shutdown().await
}

/// Reads once and writes once. Returns what the writer did not take, or nothing at the end of the stream.
fn pass_on(context: &mut Context, from: &mut ReadHalf, to: &WriteHalf) -> Poll<io::Result<Option<Vec<u8>>>> {
    BUFFER.with_borrow_mut(|buffer| {
        let mut buffer = ReadBuf::new(buffer);
        ready!(Pin::new(from).poll_read(context, &mut buffer))?;
        let bytes = buffer.filled();
        if bytes.is_empty() {
            return Poll::Ready(Ok(None));
        }
        let sent = match to.try_write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            sent => sent?,
        };
        Poll::Ready(Ok(Some(bytes[sent..].to_vec())))
    })
}
