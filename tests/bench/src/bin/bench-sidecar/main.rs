//! Measures the sidecar beside a bare relay, HAProxy and nginx. `tests/bench-sidecar` finds the programs and runs this.

mod address;
mod grpc;
mod load;
mod network;
mod servers;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use load::Load;
use servers::{Mode, Programs, Proxy, Rig, Server};

#[derive(Parser)]
#[command(args_override_self = true)]
struct Flags {
    #[command(flatten)]
    programs: Programs,
    /// The proxies take turns this often, and each figure is the median.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// The length of one turn under load.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=60))]
    seconds: u32,
    /// Run only the cases whose name holds this text.
    #[arg(long, default_value = "")]
    only: String,
    /// The most clients that are connected at once.
    #[arg(long, default_value_t = 10_000)]
    clients: usize,
}

impl Flags {
    /// `--clients`, or as many as the limit on open files allows a proxy that needs two for each.
    fn connections(&self) -> Result<usize> {
        let limits = std::fs::read_to_string("/proc/self/limits")?;
        let files = limits.lines().find_map(|line| line.strip_prefix("Max open files")?.split_whitespace().next());
        let files: usize = files.context("the kernel does not report the limit on open files")?.parse()?;
        Ok(self.clients.min(files.saturating_sub(100) / 2))
    }
}

type Measure = fn(&Rig, &Flags) -> Result<()>;

/// The cases that have a table of their own.
const TABLES: [(&str, Measure); 4] = [
    ("address kept", address::measure),
    ("idle", idle),
    ("gRPC clients", grpc::many_clients),
    ("gRPC over a long link", grpc::long_link),
];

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
    let loads: Vec<_> = CASES.iter().filter(|(name, _)| name.contains(&flags.only)).collect();
    let tables: Vec<_> = TABLES.iter().filter(|(name, _)| name.contains(&flags.only)).collect();
    let names = [&CASES.map(|(name, _)| name)[..], &TABLES.map(|(name, _)| name)].concat();
    ensure!(loads.len() + tables.len() > 0, "--only matches none of the cases, which are {names:?}");
    let rig = Rig::new(flags.programs.clone())?;
    println!("{}", Rig::describe()?);
    if !loads.is_empty() {
        println!(
            "\n| Case | Proxy | CPU, µs a request | Against HAProxy | Added p50, µs | Added p99, µs | Requests a second | Peak memory, MiB | Of that, program files |"
        );
        println!("| --- | --- | --: | --: | --: | --: | --: | --: | --: |");
    }
    for (name, load) in loads {
        under_load(&rig, name, load, &flags)?;
    }
    tables.iter().try_for_each(|(_, measure)| measure(&rig, &flags))
}

fn idle(rig: &Rig, flags: &Flags) -> Result<()> {
    println!("\n| Idle connections | Sidecar, MiB | Bare relay, MiB | HAProxy, MiB | nginx, MiB |");
    println!("| --: | --: | --: | --: | --: |");
    let most = flags.connections()?;
    for count in [0, most.min(1000), most] {
        let cells = Proxy::ALL.iter().map(|&proxy| {
            let backend = rig.backend(Mode::Http1, 0)?;
            let server = rig.proxy(proxy, Mode::Http1, &backend)?;
            Ok(match load::idle(server.port, count) {
                Ok(_connections) => format!("{:.1}", server.memory_mib("VmRSS")?),
                Err(error) => format!("failed: {error}"),
            })
        });
        println!("| {count} | {} |", cells.collect::<Result<Vec<_>>>()?.join(" | "));
    }
    Ok(())
}

fn under_load(rig: &Rig, name: &str, load: &Load, flags: &Flags) -> Result<()> {
    let backend = rig.backend(load.mode, load.body)?;
    let servers: Vec<Server> = Proxy::ALL.iter().map(|&p| rig.proxy(p, load.mode, &backend)).collect::<Result<_>>()?;
    let mut samples: [Samples; Proxy::ALL.len()] = Default::default();
    for round in 0..flags.rounds {
        let direct = load.latency_us(rig, backend.port)?;
        for turn in turns(round, servers.len()) {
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
    let haproxy = median(&samples[Proxy::Haproxy as usize].cpu_us);
    for ((proxy, server), Samples { cpu_us, added_us, rate }) in Proxy::ALL.iter().zip(&servers).zip(&samples) {
        let (cpu, rate, memory) = (median(cpu_us), median(rate), server.memory_mib("VmHWM")?);
        let (ratio, p50, p99) = (cpu / haproxy, median(&added_us[0]), median(&added_us[1]));
        println!(
            "| {name} | {} | {cpu:.1} | {ratio:.2} | {p50:.0} | {p99:.0} | {rate:.0} | {memory:.1} | {:.1} |",
            proxy.name(),
            server.memory_mib("RssFile")?
        );
    }
    Ok(())
}

/// The order in which so many proxies run in a round. Each round starts with the next.
fn turns(round: u32, proxies: usize) -> impl Iterator<Item = usize> {
    (0..proxies).map(move |turn| (round as usize + turn) % proxies)
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
