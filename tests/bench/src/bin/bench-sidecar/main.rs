//! Measures the sidecar beside HAProxy and nginx. `tests/bench-sidecar` finds the programs and runs this.

mod load;
mod servers;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use load::Load;
use servers::{Mode, Proxy, Rig, Server};

#[derive(Parser)]
#[command(args_override_self = true)]
struct Flags {
    /// A release build of the sidecar, or of something to measure in its place.
    #[arg(long)]
    sidecar: PathBuf,
    /// nginx's stream module.
    #[arg(long)]
    nginx_stream: PathBuf,
    /// The proxies take turns this often, and each figure is the median.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// The length of one turn under load.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=60))]
    seconds: u32,
    /// Run only the cases whose name holds this text.
    #[arg(long, default_value = "")]
    only: String,
}

const SMALL: Load = Load { mode: Mode::Http1, body: 1 << 10, connections: 32, streams: 1, reconnects: false };
const LARGE: Load = Load { body: 1 << 20, ..SMALL };
const CASES: [(&str, Load); 8] = [
    ("HTTP/1.1, 1 KiB", SMALL),
    ("HTTP/1.1, 1 MiB", LARGE),
    ("One request a connection", Load { reconnects: true, ..SMALL }),
    ("HTTP/2, 1 KiB", Load { mode: Mode::Http2, ..SMALL }),
    ("HTTP/2, 1 KiB, 8 streams", Load { mode: Mode::Http2, streams: 8, ..SMALL }),
    ("HTTP/2, 1 MiB", Load { mode: Mode::Http2, ..LARGE }),
    ("TCP, 1 KiB", Load { mode: Mode::Tcp, ..SMALL }),
    ("TCP, 1 MiB", Load { mode: Mode::Tcp, ..LARGE }),
];

/// What one proxy did in each round.
#[derive(Default)]
struct Samples {
    cpu_us: Vec<f64>,
    added_us: [Vec<f64>; 2],
    rate: Vec<f64>,
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    let rig = Rig::new(flags.sidecar.clone(), flags.nginx_stream.clone())?;
    println!("{}\n", Rig::describe()?);
    println!(
        "| Case | Proxy | CPU, µs a request | Against the better peer | Added p50, µs | Added p99, µs | Requests a second | Peak memory, MiB | Of that, program files |"
    );
    println!("| --- | --- | --: | --: | --: | --: | --: | --: | --: |");
    for (name, load) in CASES.iter().filter(|(name, _)| name.contains(&flags.only)) {
        under_load(&rig, name, load, &flags)?;
    }
    if "idle".contains(&flags.only) {
        println!("\n| Idle connections | Sidecar, MiB | HAProxy, MiB | nginx, MiB |\n| --: | --: | --: | --: |");
        for count in [0, 1000, 10_000] {
            let cells = Proxy::ALL.iter().map(|&proxy| {
                let backend = rig.backend(Mode::Http1, 0)?;
                let server = rig.proxy(proxy, Mode::Http1, &backend)?;
                // A proxy that needs two descriptors for each may not hold them all.
                Ok(match load::idle(server.port, count) {
                    Ok(_connections) => format!("{:.1}", server.memory_mib("VmRSS")?),
                    Err(error) => format!("failed: {error}"),
                })
            });
            println!("| {count} | {} |", cells.collect::<Result<Vec<_>>>()?.join(" | "));
        }
    }
    Ok(())
}

fn under_load(rig: &Rig, name: &str, load: &Load, flags: &Flags) -> Result<()> {
    let backend = rig.backend(load.mode, load.body)?;
    let servers: Vec<Server> = Proxy::ALL.iter().map(|&p| rig.proxy(p, load.mode, &backend)).collect::<Result<_>>()?;
    let mut samples: [Samples; 3] = Default::default();
    for round in 0..flags.rounds as usize {
        let direct = load.latency_us(rig, backend.port)?;
        for turn in (round..round + servers.len()).map(|turn| turn % servers.len()) {
            let (server, samples) = (&servers[turn], &mut samples[turn]);
            let through = load.latency_us(rig, server.port)?;
            for (added, (through, direct)) in samples.added_us.iter_mut().zip(through.iter().zip(direct)) {
                added.push(through - direct);
            }
            let (before, began) = (server.cpu_us()?, std::time::Instant::now());
            let requests = load.saturate(rig, server.port, flags.seconds)?;
            samples.cpu_us.push((server.cpu_us()? - before) / requests);
            samples.rate.push(requests / began.elapsed().as_secs_f64());
        }
    }
    let better_peer = median(&samples[1].cpu_us).min(median(&samples[2].cpu_us));
    for ((proxy, server), Samples { cpu_us, added_us, rate }) in Proxy::ALL.iter().zip(&servers).zip(&samples) {
        let (cpu, rate, memory) = (median(cpu_us), median(rate), server.memory_mib("VmHWM")?);
        let (ratio, p50, p99) = (cpu / better_peer, median(&added_us[0]), median(&added_us[1]));
        println!(
            "| {name} | {} | {cpu:.1} | {ratio:.2} | {p50:.0} | {p99:.0} | {rate:.0} | {memory:.1} | {:.1} |",
            proxy.name(),
            server.memory_mib("RssFile")?
        );
    }
    Ok(())
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
