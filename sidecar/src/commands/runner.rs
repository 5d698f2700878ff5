//! The runner: this program again, inside the application's image, taking orders on a Unix socket.
//!
//! The socket lies in a volume of the pod, so nothing on the network can reach it. A connection carries one line of
//! JSON each way. The sidecar keeps the time: when it hangs up, the command is ended.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use super::{Ended, Order, carry_out};

/// Room for a command's output, escaped, and for its environment.
const MAX_LINE: u64 = 8 << 20;

/// Copies this program to where the runner's container will find it.
pub fn install(path: &Path) -> io::Result<()> {
    if !cfg!(target_feature = "crt-static") {
        tracing::warn!("this build is not static, so it runs only in images that have its C library");
    }
    let next = path.with_extension("next");
    fs::copy(std::env::current_exe()?, &next)?;
    fs::set_permissions(&next, Permissions::from_mode(0o755))?;
    fs::rename(next, path)
}

/// Serves until SIGTERM.
pub async fn serve(socket: &Path) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    // An earlier runner leaves its socket behind. If it cannot be removed, binding says so.
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket)?;
    // The sidecar runs as another user.
    fs::set_permissions(socket, Permissions::from_mode(0o666))?;
    tracing::info!("taking commands on {}", socket.display());
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(tokio::task::spawn_local(obey(accepted?.0))),
            _ = terminate.recv() => return Ok(()),
        }
    }
}

async fn obey(mut stream: UnixStream) -> io::Result<()> {
    let (mut reader, mut writer) = stream.split();
    let order: Order = read_line(&mut reader).await?;
    tokio::select! {
        ended = carry_out(&order) => write_line(&mut writer, &ended).await,
        _ = reader.read_u8() => Ok(()),
    }
}

/// Has the runner carry out an order. Dropping the future ends the command.
pub async fn send(socket: &Path, order: &Order) -> Result<Ended, String> {
    let exchange = async {
        let mut stream = UnixStream::connect(socket).await?;
        let (mut reader, mut writer) = stream.split();
        write_line(&mut writer, order).await?;
        read_line(&mut reader).await
    };
    exchange.await.map_err(|error| format!("the command runner does not answer: {error}"))?
}

async fn read_line<T: DeserializeOwned>(reader: &mut ReadHalf<'_>) -> io::Result<T> {
    let mut line = Vec::new();
    BufReader::new(reader.take(MAX_LINE)).read_until(b'\n', &mut line).await?;
    // serde's own error could quote a secret.
    serde_json::from_slice(&line).map_err(|_| io::ErrorKind::UnexpectedEof.into())
}

async fn write_line(writer: &mut WriteHalf<'_>, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    writer.write_all(&line).await
}
