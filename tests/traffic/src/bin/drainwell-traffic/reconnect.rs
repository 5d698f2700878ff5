//! One HTTP/1.1 request a connection. Each names its own address in `x-client`, for the server to compare.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::time::timeout;

const AT_ONCE: usize = 32;
const BODY: usize = 1 << 10;

#[derive(clap::Args)]
pub struct Settings {
    server: SocketAddr,
    /// The first address to send from.
    #[arg(long)]
    from: Ipv4Addr,
    /// The requests take so many consecutive addresses in turn.
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    addresses: u32,
    #[arg(long)]
    requests: u32,
}

impl Settings {
    /// Fails unless every request gets 204.
    pub async fn run(&self) -> Result<u32> {
        let request = async |number: u32| {
            let from = Ipv4Addr::from(u32::from(self.from) + number % self.addresses);
            let answered = timeout(Duration::from_secs(20), self.request(from)).await.context("no answer").flatten();
            answered.with_context(|| format!("request {number}, from {from}"))
        };
        stream::iter(0..self.requests).map(request).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        Ok(self.requests)
    }

    async fn request(&self, from: Ipv4Addr) -> Result<()> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((from, 0).into())?;
        let mut stream = socket.connect(self.server).await?;
        let request = format!(
            "POST /api/v1/push HTTP/1.1\r\nhost: bench\r\nx-client: {from}\r\nconnection: close\r\n\
             content-type: application/x-protobuf\r\ncontent-length: {BODY}\r\n\r\n{}",
            "x".repeat(BODY)
        );
        stream.write_all(request.as_bytes()).await?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await?;
        ensure!(answer.starts_with("HTTP/1.1 204 "), "the answer was {answer:?}");
        Ok(())
    }
}
