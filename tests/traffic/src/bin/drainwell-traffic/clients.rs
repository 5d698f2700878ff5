//! Two loads of gRPC: many clients that each send little, and one that sends all it can.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::grpc::{Client, message};

const SECOND: Duration = Duration::from_secs(1);
/// So many different timeouts fill a header table of 4 KiB, as a client's first minute and a half does.
const CALLS_TO_FILL_THE_TABLE: usize = 84;
const CONNECTING_AT_ONCE: usize = 8;
/// Whoever has not connected by then is not served.
const TIME_TO_CONNECT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Calls {
    server: SocketAddr,
    #[arg(long)]
    clients: usize,
    #[arg(long)]
    seconds: u32,
}

impl Calls {
    pub async fn run(&self) -> usize {
        let deadline = Instant::now() + TIME_TO_CONNECT;
        let connecting = stream::iter(0..self.clients).map(|_| timeout_at(deadline, self.seasoned_client()));
        let clients: Vec<_> = connecting.buffer_unordered(CONNECTING_AT_ONCE).collect().await;
        let connected = clients.into_iter().flatten().flatten();
        let calling = connected.map(|client| tokio::spawn(call_each_second(client, self.seconds)));
        // Each client is handed back, so that all stay connected until the last has finished.
        join_all(calling).await.iter().flatten().flatten().count()
    }

    async fn seasoned_client(&self) -> Result<Client> {
        let (client, empty) = (Client::connect(self.server).await?, message(0));
        try_join_all((0..CALLS_TO_FILL_THE_TABLE).map(|_| client.call(&empty))).await?;
        Ok(client)
    }
}

async fn call_each_second(client: Client, seconds: u32) -> Result<Client> {
    let (first, batch) = (Instant::now() + SECOND.mul_f64(fastrand::f64()), message(1 << 10));
    for second in 0..seconds {
        sleep_until(first + SECOND * second).await;
        client.call(&batch).await?;
    }
    Ok(client)
}

#[derive(clap::Args)]
pub struct Uploads {
    server: SocketAddr,
    /// So many other clients make one call first, and then stay connected.
    #[arg(long)]
    idle: usize,
    #[arg(long)]
    seconds: u32,
}

impl Uploads {
    const BYTES: u32 = 1 << 20;
    const STREAMS: usize = 4;

    pub async fn run(&self) -> Result<f64> {
        let idle_client = async || {
            let client = Client::connect(self.server).await?;
            client.call(&message(0)).await.map(|()| client)
        };
        let _idle = try_join_all((0..self.idle).map(|_| idle_client())).await?;
        let (client, upload) = (Client::connect(self.server).await?, message(Self::BYTES));
        let finished = Cell::new(0_u32);
        let keep_uploading = async || -> Result<()> {
            loop {
                client.call(&upload).await?;
                finished.set(finished.get() + 1);
            }
        };
        let measure = async {
            // TCP's slow start is left out.
            sleep(SECOND).await;
            finished.set(0);
            sleep(SECOND * self.seconds).await;
        };
        tokio::select! {
            failure = try_join_all((0..Self::STREAMS).map(|_| keep_uploading())) => drop(failure?),
            () = measure => {}
        }
        Ok(f64::from(finished.get()) * f64::from(Self::BYTES) / 1e6 / f64::from(self.seconds))
    }
}
