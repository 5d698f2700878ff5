//! The machine with a disk, an application and a clock that the test controls.

mod deletion;

use drainwell_protocol::machine::{
    Answer, Call, Gate, Job, JobOutcome, Machine, MachineConfig, Now, Step, Stored, Task,
};
use drainwell_protocol::status::{State, Status};
use drainwell_protocol::token::{Action, Claims};

use crate::noise::pick;

struct World {
    config: MachineConfig,
    machine: Machine,
    now: Now,
    disk: Option<Vec<u8>>,
    saving: Option<Stored>,
    job: Option<Job>,
    in_flight: u64,
}

impl World {
    fn new(hooks: usize, check: bool) -> Self {
        let (uid, boot_id) = ("pod".to_owned(), "boot".to_owned());
        let config = MachineConfig {
            uid,
            boot_id,
            gated: true,
            shed_ms: 100,
            on_close: 0,
            on_prepare: hooks,
            on_cancel: hooks,
            on_seal: hooks,
            check,
        };
        let now = Now { boot_ms: 1_000_000, unix: 1_800_000_000 };
        let machine = Machine::start(config.clone(), Ok(None), now);
        Self { config, machine, now, disk: None, saving: None, job: None, in_flight: 0 }
    }

    fn restart(&mut self) {
        let found = self.disk.as_deref().map(Stored::decode).transpose();
        self.machine = Machine::start(self.config.clone(), found, self.now);
        (self.saving, self.job, self.in_flight) = (None, None, 0);
    }

    fn step(&mut self) {
        loop {
            match self.machine.next(self.now, self.in_flight) {
                Step::Save(stored) => assert!(self.saving.replace(stored).is_none()),
                Step::Run(job) => assert!(self.job.replace(job).is_none()),
                Step::Wait(until) => return assert!(until.is_none_or(|until| until > self.now.boot_ms)),
            }
        }
    }

    fn save(&mut self, lands: bool, succeeds: bool) {
        if let Some(stored) = self.saving.take() {
            self.disk = if lands { Some(stored.encode()) } else { self.disk.take() };
            self.machine.saved(if succeeds { Ok(()) } else { Err("full".to_owned()) }, self.now);
        }
    }

    fn finish(&mut self, ok: bool) {
        if let Some(job) = self.job.take() {
            self.machine.finished(job, JobOutcome { ok, ..JobOutcome::default() }, self.now);
        }
    }

    /// Lets time pass, and everything succeed.
    fn settle(&mut self, milliseconds: u64) -> Status {
        self.now.boot_ms += milliseconds;
        for _ in 0..20 {
            self.step();
            self.save(true, true);
            self.finish(true);
        }
        self.machine.status(self.now, 0)
    }
}

fn signed(action: Action, epoch: u64, delay_ms: u64) -> Call {
    Call::Signed(Claims { uid: "pod".to_owned(), epoch, action, delay_ms, restarts: 0, held: false })
}

fn draining(hooks: usize, check: bool) -> World {
    let mut world = World::new(hooks, check);
    world.machine.call(&signed(Action::Prepare, 1, 0), world.now);
    assert_eq!(world.settle(100).state, State::Draining);
    world
}

#[test]
fn a_jump_of_the_wall_clock_moves_neither_the_timestamp_nor_the_delay() {
    let mut world = draining(0, false);
    for (jump, elapsed_ms) in [(3600, 1000), (-7200, 2000)] {
        world.now.unix = world.now.unix.saturating_add_signed(jump);
        world.restart();
        let status = world.settle(1000);
        assert_eq!((status.timestamp, status.elapsed_ms), (1_800_000_000, elapsed_ms));
    }
}

#[test]
fn a_reboot_keeps_the_time_up_to_the_last_checkpoint_and_counts_none_after_it() {
    for boot_ms in [5, 9_000_000] {
        let mut world = draining(0, false);
        world.settle(61_000);
        world.settle(30_000);
        (world.config.boot_id, world.now.boot_ms) = ("another".to_owned(), boot_ms);
        world.restart();
        assert_eq!(world.settle(1000).elapsed_ms, 62_000);
    }
}

#[test]
fn a_check_that_began_before_a_seal_does_not_judge_it() {
    let mut world = draining(0, true);
    world.now.boot_ms += 1000;
    world.step();
    let ticket = world.machine.call(&signed(Action::Seal, 1, 0), world.now);
    world.finish(true);
    world.step();
    assert_eq!((world.machine.answer(&ticket), world.job.map(|job| job.task)), (None, Some(Task::Check)));
    world.finish(false);
    assert!(matches!(world.machine.answer(&ticket), Some(Answer::Refused(_))));
    assert_eq!(world.settle(5000).state, State::Draining);
}

#[test]
fn an_unsaved_cancel_is_not_reported_under_the_draining_epoch() {
    let mut world = draining(0, false);
    world.machine.call(&signed(Action::Cancel, 2, 0), world.now);
    assert!(matches!(world.machine.status(world.now, 0), Status { state: State::Reopening, epoch: 2, .. }));
}

#[test]
fn on_close_runs_before_any_client_is_moved_and_a_cancel_undoes_it() {
    let mut world = World::new(1, false);
    world.config.on_close = 1;
    world.restart();
    world.machine.call(&signed(Action::Prepare, 1, 0), world.now);
    let next_hook = |world: &mut World| {
        world.step();
        while world.saving.is_some() {
            world.save(true, true);
            world.step();
        }
        world.job.map(|job| job.task)
    };
    assert_eq!((next_hook(&mut world), world.machine.gate()), (Some(Task::OnClose(0)), Gate::Open));
    world.finish(true);
    assert_eq!((next_hook(&mut world), world.machine.gate()), (None, Gate::Shedding));
    world.machine.call(&signed(Action::Cancel, 2, 0), world.now);
    assert_eq!(next_hook(&mut world), Some(Task::OnCancel(0)));
    assert_eq!(world.settle(0).state, State::Open);
}

#[test]
fn an_application_that_has_ever_answered_its_check_may_have_fetched_work() {
    let mut world = draining(0, false);
    assert!(world.machine.had_no_work_but_writes());
    world.machine.notes_mut().check_works = true;
    assert!(!world.machine.had_no_work_but_writes());
}

#[test]
fn a_higher_epoch_keeps_the_clock_and_the_seal_and_a_status_call_changes_nothing() {
    let mut world = draining(1, false);
    world.machine.call(&signed(Action::Seal, 1, 0), world.now);
    world.machine.call(&signed(Action::Status, 9, 0), world.now);
    assert!(matches!(world.settle(500), Status { state: State::Sealed, epoch: 1, .. }));
    world.machine.call(&signed(Action::Prepare, 3, 0), world.now);
    assert!(matches!(world.settle(500), Status { state: State::Sealed, epoch: 3, elapsed_ms: 1000, .. }));
}

#[test]
fn under_any_order_of_calls_faults_and_crashes_the_clock_never_counts_time_when_writes_could_pass() {
    let mut seals = 0;
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut world = World::new(rng.usize(..3), rng.bool());
        world.config.on_close = rng.usize(..2);
        world.restart();
        let (mut last_write_ms, mut epoch, mut sealed) = (0, 0, false);
        for _ in 0..500 {
            match rng.u8(..40) {
                0 => {
                    let action = pick(&mut rng, &[Action::Prepare, Action::Prepare, Action::Cancel]);
                    epoch += 1;
                    world.machine.call(&signed(action, epoch - rng.u64(..2), 0), world.now);
                    sealed &= action != Action::Cancel;
                }
                1 => drop(
                    world.machine.call(&Call::ByHand(pick(&mut rng, &[Action::Prepare, Action::Cancel])), world.now),
                ),
                2..5 => drop(world.machine.call(&signed(Action::Seal, epoch, 300), world.now)),
                5 => world.restart(),
                6 => world.save(rng.bool(), false),
                7..18 => world.save(true, true),
                18..26 => world.finish(rng.u8(..5) > 0),
                26..30 => world.in_flight = u64::from(world.machine.gate() != Gate::Shut),
                _ => world.now.boot_ms += rng.u64(..400),
            }
            if world.machine.gate() != Gate::Shut || world.in_flight > 0 {
                last_write_ms = world.now.boot_ms;
            }
            world.step();
            let status = world.machine.status(world.now, world.in_flight);
            assert!(status.elapsed_ms <= world.now.boot_ms - last_write_ms || status.timestamp == 0, "seed {seed}");
            assert!(
                status.timestamp == 0 || (world.machine.gate() == Gate::Shut && world.in_flight == 0),
                "seed {seed}"
            );
            assert!(status.state != State::Sealed || status.elapsed_ms >= 300, "seed {seed}");
            assert!(!sealed || status.timestamp > 0, "seed {seed}: only the coordinator can undo a seal");
            seals += usize::from(!sealed && status.state == State::Sealed);
            sealed |= status.state == State::Sealed;
        }
        world.in_flight = 0;
        world.machine.call(&signed(Action::Cancel, epoch + 1, 0), world.now);
        assert_eq!(world.settle(10_000).state, State::Open, "seed {seed}");
    }
    assert!(seals > 100);
}

#[test]
fn a_restart_of_the_application_starts_the_delay_again_unless_a_check_shows_what_is_left() {
    for (check, elapsed_ms) in [(true, 5000), (false, 0)] {
        let mut world = draining(0, check);
        world.settle(5000);
        let Call::Signed(claims) = signed(Action::Prepare, 1, 0) else { unreachable!() };
        world.machine.call(&Call::Signed(Claims { restarts: 1, ..claims }), world.now);
        assert_eq!(world.settle(0).elapsed_ms, elapsed_ms);
    }
}
