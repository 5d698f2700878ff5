//! A long link for kernels without netem. It delays IP packets, so TCP's windows matter as they do on a real one.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::ioctl::{Opcode, Updater, ioctl, opcode};

/// Far more than a round trip holds.
const PACKETS_IN_FLIGHT: usize = 16_384;

// From linux/if.h and linux/if_tun.h.
const NAME_LENGTH: usize = 16;
const TUN_WITHOUT_PACKET_INFORMATION: u16 = 0x1001;
const SET_INTERFACE: Opcode = opcode::write::<i32>(b'T', 202);

#[derive(clap::Args)]
pub struct Settings {
    near: String,
    far: String,
    #[arg(long)]
    round_trip_ms: u64,
}

impl Settings {
    /// Runs until it is killed.
    pub fn run(&self) -> Result<()> {
        let (near, far) = (tun(&self.near)?, tun(&self.far)?);
        let delay = Duration::from_millis(self.round_trip_ms) / 2;
        thread::scope(|scope| {
            scope.spawn(|| carry(&near, &far, delay));
            carry(&far, &near, delay)
        })
    }
}

fn carry(mut from: &File, mut to: &File, delay: Duration) -> Result<()> {
    thread::scope(|scope| {
        let (enter, leave) = mpsc::sync_channel::<(Instant, Vec<u8>)>(PACKETS_IN_FLIGHT);
        scope.spawn(move || {
            for (due, packet) in leave {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                // A device that is not up yet drops the packet, as any link would.
                let _ = to.write(&packet);
            }
        });
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from.read(&mut buffer)?;
            enter.send((Instant::now() + delay, buffer[..length].to_vec()))?;
        }
    })
}

#[expect(unsafe_code, reason = "only an ioctl makes a TUN device, and the crates that wrap it bring a dozen more")]
fn tun(name: &str) -> Result<File> {
    ensure!(name.len() < NAME_LENGTH, "{name} is too long for a device's name");
    let device = File::options().read(true).write(true).open("/dev/net/tun").context("cannot open /dev/net/tun")?;
    let mut request = [0_u8; 40];
    request[..name.len()].copy_from_slice(name.as_bytes());
    request[NAME_LENGTH..][..2].copy_from_slice(&TUN_WITHOUT_PACKET_INFORMATION.to_ne_bytes());
    // SAFETY: this call reads and writes one `struct ifreq`, which is at most 40 bytes.
    unsafe { ioctl(&device, Updater::<SET_INTERFACE, _>::new(&mut request)) }
        .with_context(|| format!("cannot make the device {name}"))?;
    Ok(device)
}
