//! What the sidecar's benchmark sends that h2load cannot. Each client prints one number when it has finished.

mod clients;
mod grpc;
mod link;
mod reconnect;

use std::net::SocketAddr;

use clap::Parser;

#[derive(Parser)]
enum Program {
    /// Answer every gRPC call with an empty message.
    Serve { listen: SocketAddr },
    /// Have each gRPC client make one small call a second, and print how many had all their calls answered.
    Call(clients::Calls),
    /// Upload over one gRPC connection, and print the megabytes a second.
    Upload(clients::Uploads),
    /// Make one HTTP/1.1 request a connection, and print how many were made.
    Reconnect(reconnect::Settings),
    /// Make two TUN devices, and hand each one's packets to the other after a delay.
    Link(link::Settings),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Program::parse() {
        Program::Serve { listen } => grpc::serve(listen).await?,
        Program::Call(calls) => println!("{}", calls.run().await),
        Program::Upload(uploads) => println!("{}", uploads.run().await?),
        Program::Reconnect(settings) => println!("{}", settings.run().await?),
        Program::Link(settings) => settings.run()?,
    }
    Ok(())
}
