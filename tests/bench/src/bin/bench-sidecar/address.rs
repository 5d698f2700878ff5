//! One request a connection, while the backend must see each client's own address.

use std::time::Instant;

use anyhow::{Context, Result};

use crate::network::{FIRST_CLIENT, Network, POD, output};
use crate::servers::{Proxy, Rig, Server, haproxy_config};
use crate::{Flags, median, turns};

const PORT: u16 = 8080;
const SIDECAR_PORT: u16 = 9821;
/// HAProxy takes the pod's port, so that it needs no netfilter rule, and its backend has this one.
const MOVED_PORT: u16 = 8081;

struct Pod {
    proxy: Server,
    _backend: Server,
    clients: Network,
    _network: Network,
}

pub fn measure(rig: &Rig, flags: &Flags) -> Result<()> {
    println!("\n| Client addresses | Proxy | CPU, µs a request | Against HAProxy | Requests a second |");
    println!("| --: | --- | --: | --: | --: |");
    for addresses in [1, 1000] {
        let pods = [with_sidecar(rig)?, with_haproxy(rig)?];
        let (mut cpu_us, mut rates) = ([vec![], vec![]], [vec![], vec![]]);
        for turn in (0..flags.rounds).flat_map(|round| turns(round, pods.len())) {
            let Pod { proxy, clients, .. } = &pods[turn];
            let mut client = rig.traffic(&format!("reconnect {POD}:{PORT} --from={FIRST_CLIENT}"));
            client.args([format!("--addresses={addresses}"), format!("--requests={}", 8000 * flags.seconds)]);
            let (before, began) = (proxy.cpu_us()?, Instant::now());
            let made = output(&mut clients.enter(&client));
            let requests: f64 = made.context("a request failed; 403 means that the address was not kept")?.parse()?;
            cpu_us[turn].push((proxy.cpu_us()? - before) / requests);
            rates[turn].push(requests / began.elapsed().as_secs_f64());
        }
        for (turn, proxy) in [Proxy::Sidecar, Proxy::Haproxy].into_iter().enumerate() {
            let (cpu, rate) = (median(&cpu_us[turn]), median(&rates[turn]));
            println!("| {addresses} | {} | {cpu:.1} | {:.2} | {rate:.0} |", proxy.name(), cpu / median(&cpu_us[1]));
        }
    }
    Ok(())
}

fn with_sidecar(rig: &Rig) -> Result<Pod> {
    pod(rig, PORT, |network| redirected_sidecar(rig, network, PORT))
}

/// Installs the init container's rules for a port, and starts the sidecar as the injector would.
pub fn redirected_sidecar(rig: &Rig, network: &Network, port: u16) -> Result<Server> {
    let mut init = std::process::Command::new(&rig.programs.sidecar);
    init.args(["redirect", &format!("{SIDECAR_PORT}={port}")]).env("DRAINWELL_POD_IP", POD);
    output(&mut network.enter(&init))?;
    let mut sidecar = rig.sidecar(&format!(":{SIDECAR_PORT}=:{port}"))?;
    sidecar.arg("--intercept=redirect").env("DRAINWELL_POD_IP", POD);
    rig.start_in(network, &sidecar, SIDECAR_PORT)
}

fn with_haproxy(rig: &Rig) -> Result<Pod> {
    pod(rig, MOVED_PORT, |network| {
        // The backend's replies are addressed to the client, and must come back to HAProxy.
        network.ip(&format!("rule add ipproto tcp sport {MOVED_PORT} lookup 100"))?;
        network.ip("route add local default dev lo table 100")?;
        let section = format!(
            "listen proxy\n mode http\n http-reuse always\n option splice-auto\n bind {POD}:{PORT}\n \
             source 0.0.0.0 usesrc clientip\n server application {POD}:{MOVED_PORT}\n"
        );
        rig.start_in(network, &rig.haproxy(rig.alone("haproxy"), &haproxy_config("", &section))?, PORT)
    })
}

fn pod(rig: &Rig, backend_port: u16, start_proxy: impl Fn(&Network) -> Result<Server>) -> Result<Pod> {
    let network = Network::new()?;
    network.ip("link add pod type veth peer name clients")?;
    let clients = network.attach_clients()?;
    let section = format!(
        "frontend backend\n mode http\n bind :{backend_port}\n option http-buffer-request\n \
         http-request set-var(txn.seen) src\n \
         http-request return status 204 if {{ req.hdr(x-client),strcmp(txn.seen) eq 0 }}\n \
         http-request return status 403\n"
    );
    let backend = rig.haproxy(rig.beside("haproxy"), &haproxy_config("", &section))?;
    let backend = rig.start_in(&network, &backend, backend_port)?;
    Ok(Pod { proxy: start_proxy(&network)?, _backend: backend, clients, _network: network })
}
