//! What a start and a burst of drains cost. Two programs take turns on the same objects, so that their ratio holds.

use std::ops::Range;
use std::path::Path;
use std::thread::sleep;
use std::time::Instant;

use drainwell_tests::harness::secs;

use crate::fleet::Fleet;
use crate::process::{ACCOUNT, Audit, Coordinator, control_plane_cpu};
use crate::sidecars::Sidecars;
use crate::{drains, row};

const ROUNDS: usize = 2;
const AT_ONCE: usize = 100;
const FIGURES: [&str; 5] = [
    "Seconds from start to ready",
    "CPU seconds from start to ready",
    "CPU milliseconds for a drain",
    "API calls for a drain",
    "MiB at the peak",
];

pub struct Bench<'a> {
    pub coordinator: &'a Coordinator,
    pub fleet: &'a Fleet,
    pub sidecars: &'a Sidecars,
    /// The folder for profiles.
    pub profiles: Option<&'a Path>,
}

impl Bench<'_> {
    pub fn compare(&self, program: &Path, baseline: Option<&Path>) {
        // Each burst has workloads of its own.
        let count = AT_ONCE.min(self.fleet.workloads / (2 * ROUNDS));
        let burst = |index: usize| index * count..(index + 1) * count;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            if let Some(baseline) = baseline {
                theirs.push(self.measure(&format!("baseline-{round}"), baseline, burst(2 * round)));
            }
            ours.push(self.measure(&format!("coordinator-{round}"), program, burst(2 * round + 1)));
        }
        println!("The mean of {ROUNDS} rounds");
        for (index, what) in FIGURES.iter().enumerate() {
            let mean = |rounds: &[[f64; 5]]| rounds.iter().map(|round| round[index]).sum::<f64>() / real(ROUNDS);
            let (ours, theirs) = (mean(&ours), mean(&theirs));
            match baseline {
                Some(_) => row(what, format!("{ours:.2} against {theirs:.2}: {:.2} of the baseline", ours / theirs)),
                None => row(what, format!("{ours:.2}")),
            }
        }
    }

    /// Returns the [`FIGURES`].
    fn measure(&self, name: &str, program: &Path, workloads: Range<usize>) -> [f64; 5] {
        println!("{name}");
        let (started, control_plane) = (Instant::now(), control_plane_cpu());
        let mut running = self.coordinator.spawn(program);
        let profile = running.profile(self.profiles, &format!("{name}-start"));
        running.wait_ready();
        let (ready, start_cpu) = (started.elapsed(), running.cpu());
        drop(profile);
        row("From start to ready", format!("{ready:.1?}"));
        row(
            "  CPU time: its own, the control plane's",
            format!("{start_cpu:?}, {:?}", control_plane_cpu().saturating_sub(control_plane)),
        );
        sleep(secs(4));
        row("Memory when idle", running.memory());

        let profile = running.profile(self.profiles, &format!("{name}-drains"));
        let (audit, cpu, control_plane) = (Audit::from_now(), running.cpu(), control_plane_cpu());
        drains::all_at_once(self.fleet, self.sidecars, workloads.clone());
        // Statuses and Events follow the last deletion, and are part of the cost.
        self.fleet.wait_idle();
        sleep(secs(4));
        let (cpu, calls) = (running.cpu().saturating_sub(cpu), audit.calls_by(ACCOUNT));
        drop(profile);
        row("  their calls to the API", &calls);
        row(
            "  CPU time: its own, the control plane's",
            format!("{cpu:?}, {:?}", control_plane_cpu().saturating_sub(control_plane)),
        );
        row("Memory after the drains", running.memory());
        let drains = real(workloads.len());
        [
            ready.as_secs_f64(),
            start_cpu.as_secs_f64(),
            cpu.as_secs_f64() * 1000.0 / drains,
            real(calls.without_leases()) / drains,
            running.peak_mib(),
        ]
    }
}

fn real(count: usize) -> f64 {
    u32::try_from(count).map_or(f64::INFINITY, f64::from)
}
