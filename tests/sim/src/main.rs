//! Runs many schedules and prints the seed of a failure, or replays one with a trace.

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::Parser;
use drainwell_simulation::{Tally, run, scenario_of};

const PROGRESS_EVERY: u64 = 1000;

/// The seed that is running, for the message of a panic.
static SEED: AtomicU64 = AtomicU64::new(0);

/// Runs Drainwell's coordinator in a model of a faulty cluster.
#[derive(Parser)]
struct Flags {
    /// How many seeds to go through. Each is one schedule.
    #[arg(long, default_value_t = 100_000)]
    schedules: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop after this many failures.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    failures: u64,
    /// Skip the seeds whose scenario, the first line of a replay, lacks this text, such as "adopts: true".
    #[arg(long, value_name = "TEXT", default_value = "")]
    matching: String,
    /// Run only this seed, and print each step.
    #[arg(long, value_name = "SEED", conflicts_with_all = ["schedules", "from", "failures", "matching"])]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    exit_on_panic();
    let (from, schedules) = flags.replay.map_or((flags.from, flags.schedules), |seed| (seed, 1));
    let (started, mut tally, mut ran, mut failures) = (Instant::now(), Tally::default(), 0, 0);
    let seeds = (0..schedules).map(|offset| from.wrapping_add(offset));
    for seed in seeds.filter(|seed| scenario_of(*seed).contains(&flags.matching)) {
        SEED.store(seed, Ordering::Relaxed);
        let outcome = run(seed, flags.replay.is_some());
        for line in &outcome.trace {
            println!("{line}");
        }
        if let Some((violation, detail)) = outcome.violation {
            println!("seed {seed} fails: {violation:?}: {detail}");
            failures += 1;
        }
        tally += &outcome.tally;
        ran += 1;
        if failures == flags.failures {
            break;
        }
        if ran % PROGRESS_EVERY == 0 && ran < schedules {
            eprintln!("up to seed {seed}, {failures} failed");
        }
    }
    println!("{ran} schedules in {:.1?}, {failures} failed\n{tally}", started.elapsed());
    if failures > 0 && flags.replay.is_none() {
        println!("To see each step of a failure, run again with --replay SEED.");
    }
    ExitCode::from(u8::from(failures > 0))
}

/// tokio would catch a task's panic, and the schedule would go on without the task.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        eprintln!("seed {} panics", SEED.load(Ordering::Relaxed));
        std::process::exit(101);
    }));
}
