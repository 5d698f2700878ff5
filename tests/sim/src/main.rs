//! Runs many schedules and prints the seed of a failure, or replays one with a trace.

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use drainwell_simulation::{Mutation, Tally, run};

/// Runs Drainwell's decisions against a model of a faulty cluster.
#[derive(Parser)]
struct Flags {
    /// How many schedules to run, one for each seed.
    #[arg(long, default_value_t = 1_000_000)]
    schedules: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop after this many failures.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    failures: u64,
    /// Take a safeguard out, which must make the run fail.
    #[arg(long)]
    without: Option<Mutation>,
    /// Run only this seed, and print each step.
    #[arg(long, value_name = "SEED", conflicts_with_all = ["schedules", "from", "failures"])]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let (from, schedules) = flags.replay.map_or((flags.from, flags.schedules), |seed| (seed, 1));
    let (started, mut tally, mut ran, mut failures) = (Instant::now(), Tally::default(), 0, 0);
    while ran < schedules && failures < flags.failures {
        let seed = from.wrapping_add(ran);
        let outcome = run(seed, flags.without, flags.replay.is_some());
        for line in &outcome.trace {
            println!("{line}");
        }
        if let Some((violation, detail)) = outcome.violation {
            println!("seed {seed} fails: {violation:?}: {detail}");
            failures += 1;
        }
        tally += &outcome.tally;
        ran += 1;
    }
    println!("{ran} schedules in {:.1?}, {failures} failed\n{tally}", started.elapsed());
    if failures > 0 && flags.replay.is_none() {
        println!("To see each step of a failure, run again with --replay SEED and the same --without.");
    }
    ExitCode::from(u8::from(failures > 0))
}
