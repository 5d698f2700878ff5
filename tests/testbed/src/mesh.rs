//! A stand-in for a service mesh's proxy, over IPv4. A first line that is the credential stands for mutual TLS.
//!
//! Netfilter rules send it the pod's connections. It admits inbound ones that have the credential, and delivers them
//! as the real mesh would. To outbound ones it adds the credential.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::signal::unix::{SignalKind, signal};

const CREDENTIAL: &[u8] = b"member\n";
const REFUSAL: &[u8] = b"refused by the mesh";
const INBOUND_PORT: u16 = 15006;
const OUTBOUND_PORT: u16 = 15001;
/// By this, ambient mode's rules know ztunnel's own packets.
const ZTUNNEL_MARK: u32 = 0x539;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mesh {
    /// Delivers from 127.0.0.6.
    Istio,
    /// Delivers from the client's address, with marked packets.
    Ambient,
    /// Delivers from the pod's address.
    Linkerd,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Settings {
    mesh: Mesh,
    /// The kubelet's address, which needs no credential.
    #[arg(long, env)]
    node_ip: IpAddr,
    /// A port that needs no credential.
    #[arg(long)]
    permissive: Option<u16>,
}

pub async fn run(settings: Settings) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let inbound = TcpListener::bind((Ipv4Addr::UNSPECIFIED, INBOUND_PORT)).await?;
    let outbound = TcpListener::bind((Ipv4Addr::LOCALHOST, OUTBOUND_PORT)).await?;
    loop {
        tokio::select! {
            accepted = inbound.accept() => tokio::spawn(logged(settings.admit(accepted?.0))),
            accepted = outbound.accept() => tokio::spawn(logged(settings.send_out(accepted?.0))),
            _ = terminate.recv() => return Ok(()),
        };
    }
}

async fn logged(connection: impl Future<Output = Result<()>>) {
    if let Err(error) = connection.await {
        println!("{error:#}");
    }
}

impl Settings {
    async fn admit(self, mut client: TcpStream) -> Result<()> {
        let (from, to) = (client.peer_addr()?.ip(), original_destination(&client)?);
        if from != self.node_ip && Some(to.port()) != self.permissive {
            let mut first = [0; CREDENTIAL.len()];
            client.read_exact(&mut first).await?;
            if first != CREDENTIAL {
                client.write_all(REFUSAL).await?;
                client.shutdown().await?;
                // Closing with bytes unread would reset the connection, and could lose the refusal.
                tokio::io::copy(&mut client, &mut tokio::io::sink()).await?;
                return Ok(());
            }
        }
        let socket = self.socket()?;
        match self.mesh {
            Mesh::Istio => socket.bind((Ipv4Addr::new(127, 0, 0, 6), 0).into())?,
            Mesh::Ambient => {
                SockRef::from(&socket).set_ip_transparent_v4(true)?;
                socket.bind((from, 0).into())?;
            }
            Mesh::Linkerd => {}
        }
        let mut server = socket.connect(to).await.with_context(|| format!("delivering from {from} to {to}"))?;
        copy_bidirectional(&mut client, &mut server).await?;
        Ok(())
    }

    async fn send_out(self, mut client: TcpStream) -> Result<()> {
        let to = original_destination(&client)?;
        let mut server = self.socket()?.connect(to).await.with_context(|| format!("connecting to {to}"))?;
        server.write_all(CREDENTIAL).await?;
        copy_bidirectional(&mut client, &mut server).await?;
        Ok(())
    }

    fn socket(self) -> Result<TcpSocket> {
        let socket = TcpSocket::new_v4()?;
        if self.mesh == Mesh::Ambient {
            SockRef::from(&socket).set_mark(ZTUNNEL_MARK)?;
        }
        Ok(socket)
    }
}

fn original_destination(stream: &TcpStream) -> Result<SocketAddr> {
    let destination = SockRef::from(stream).original_dst_v4()?.as_socket();
    let redirected = destination.filter(|to| ![INBOUND_PORT, OUTBOUND_PORT].contains(&to.port()));
    redirected.context("the connection was made to the proxy itself")
}
