//! Both ends of a unary gRPC call, with grpc-go's headers and the windows that it grows to on a long link.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{BufMut, Bytes};
use h2::RecvStream;
use h2::client::SendRequest;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderValue, Request, Response};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

const WINDOW: u32 = 16 << 20;
const DEADLINE: Duration = Duration::from_secs(10);

/// A message of so many bytes, after the five that say that it is not compressed and how long it is.
pub fn message(length: u32) -> Bytes {
    let mut bytes = vec![0];
    bytes.put_u32(length);
    bytes.put_bytes(b'x', length as usize);
    bytes.into()
}

pub struct Client {
    server: SocketAddr,
    sender: SendRequest<Bytes>,
}

impl Client {
    pub async fn connect(server: SocketAddr) -> Result<Self> {
        let stream = timeout(DEADLINE, TcpStream::connect(server)).await??;
        stream.set_nodelay(true)?;
        let (sender, connection) = h2::client::handshake(stream).await?;
        tokio::spawn(connection);
        Ok(Self { server, sender })
    }

    pub async fn call(&self, message: &Bytes) -> Result<()> {
        timeout(DEADLINE, self.exchange(message)).await.context("a call was not answered")?
    }

    async fn exchange(&self, message: &Bytes) -> Result<()> {
        // grpc-go sends the time that is left, so nearly every call adds an entry to the header table.
        let left = DEADLINE.as_micros() - fastrand::u128(1..1000);
        let request = Request::post(format!("http://{}/bench.Ingest/Export", self.server))
            .header("content-type", "application/grpc")
            .header("user-agent", "grpc-go/1.76.0")
            .header("te", "trailers")
            .header("grpc-accept-encoding", "gzip")
            .header("grpc-timeout", format!("{left}u"));
        let (response, mut body) = self.sender.clone().ready().await?.send_request(request.body(())?, false)?;
        body.send_data(message.clone(), true)?;
        let (head, mut answer) = response.await?.into_parts();
        read_to_end(&mut answer).await?;
        let trailers = answer.trailers().await?.unwrap_or_default();
        ensure!(trailers.get("grpc-status").is_some_and(|status| status == "0"), "a call got {head:?} {trailers:?}");
        Ok(())
    }
}

pub async fn serve(listen: SocketAddr) -> Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind(listen)?;
    let listener = socket.listen(4096)?;
    loop {
        tokio::spawn(serve_connection(listener.accept().await?.0));
    }
}

async fn serve_connection(stream: TcpStream) -> Result<()> {
    let mut settings = h2::server::Builder::new();
    settings.initial_window_size(WINDOW).initial_connection_window_size(WINDOW);
    let mut connection = settings.handshake(stream).await?;
    while let Some((request, respond)) = connection.accept().await.transpose()? {
        tokio::spawn(answer(request.into_body(), respond));
    }
    Ok(())
}

async fn answer(mut request: RecvStream, mut respond: SendResponse<Bytes>) -> Result<()> {
    read_to_end(&mut request).await?;
    let head = Response::builder().header("content-type", "application/grpc").body(())?;
    let mut body = respond.send_response(head, false)?;
    body.send_data(message(0), false)?;
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from_static("0"));
    trailers.insert("grpc-message", HeaderValue::from_static(""));
    Ok(body.send_trailers(trailers)?)
}

async fn read_to_end(body: &mut RecvStream) -> Result<()> {
    while let Some(bytes) = body.data().await.transpose()? {
        body.flow_control().release_capacity(bytes.len())?;
    }
    Ok(())
}
