//! gRPC: many active clients, and uploads over a long link.

use anyhow::{Context, Result, ensure};

use crate::address::redirected_sidecar;
use crate::network::{Network, POD, output, soon};
use crate::servers::{Mode, Proxy, Rig, Server, free_port};
use crate::{Flags, median, turns};

pub fn many_clients(rig: &Rig, flags: &Flags) -> Result<()> {
    println!("\n| Proxy | gRPC clients | Served | Peak memory, MiB |\n| --- | --: | --: | --: |");
    let clients = flags.connections()?;
    for proxy in [Proxy::Sidecar, Proxy::Relay, Proxy::Haproxy] {
        let port = free_port()?;
        let backend = rig.start(rig.traffic(&format!("serve 127.0.0.1:{port}")), port)?;
        let server = rig.proxy(proxy, Mode::Http2, &backend)?;
        let call = format!("call 127.0.0.1:{} --clients={clients} --seconds={}", server.port, 5 * flags.seconds);
        let answered = output(&mut rig.traffic(&call))?;
        println!("| {} | {clients} | {answered} | {:.1} |", proxy.name(), server.memory_mib("VmHWM")?);
    }
    Ok(())
}

pub fn long_link(rig: &Rig, flags: &Flags) -> Result<()> {
    const DIRECT: u16 = 4316;
    const GATED: u16 = 4317;
    let pod = Network::new()?;
    let _link = Server::spawn(&mut pod.enter(&rig.traffic("link pod clients --round-trip-ms=20")), 0)?;
    ensure!(soon(|| pod.ip("link show clients").is_ok()), "the link did not start");
    let clients = pod.attach_clients()?;
    let serve = |port| rig.start_in(&pod, &rig.traffic(&format!("serve {POD}:{port}")), port);
    let _servers = [serve(DIRECT)?, serve(GATED)?, redirected_sidecar(rig, &pod, GATED)?];

    println!("\n| Idle clients | Direct, MB/s | Through the sidecar, MB/s | Share of the direct rate |");
    println!("| --: | --: | --: | --: |");
    for idle in [0, 130] {
        let mut rates = [vec![], vec![]];
        for turn in (0..flags.rounds).flat_map(|round| turns(round, 2)) {
            let upload =
                format!("upload {POD}:{} --idle={idle} --seconds={}", [DIRECT, GATED][turn], 2 * flags.seconds);
            let rate = output(&mut clients.enter(&rig.traffic(&upload)))?;
            rates[turn].push(rate.parse().context("the client printed no rate")?);
        }
        let [direct, gated] = rates.map(|rates| median(&rates));
        println!("| {idle} | {direct:.0} | {gated:.0} | {:.2} |", gated / direct);
    }
    Ok(())
}
