//! The drain on deletion, and a sidecar that has lost its state.

use drainwell_protocol::deletion::{DeleteGrace, Terminating, Unfinished};
use drainwell_protocol::machine::Waiter;

use super::*;

const LIMIT_MS: u64 = 30_000;

fn with_delay(mut world: World, delay_ms: u64) -> World {
    world.machine = world.machine.with_delete_grace(DeleteGrace { limit_ms: LIMIT_MS, delay_ms });
    world
}

impl World {
    /// Both hooks run.
    fn delete(&mut self) -> Waiter {
        self.machine.pre_stop(self.now);
        self.machine.wait_for_drain(self.now)
    }

    /// Sleeps only as the machine asks, until the waiter's container may be stopped. Returns the hooks that ran.
    fn wait_out(&mut self, waiter: Waiter, check_passes_from_ms: u64) -> Vec<Task> {
        let mut hooks = Vec::new();
        loop {
            let step = self.machine.next(self.now, self.in_flight);
            let ends_ms = self.machine.wait_ends(waiter);
            if ends_ms <= self.now.boot_ms {
                return hooks;
            }
            match step {
                Step::Save(stored) => {
                    self.saving = Some(stored);
                    self.save(true, true);
                }
                Step::Run(job) => {
                    hooks.extend(Some(job.task).filter(|task| *task != Task::Check));
                    self.job = Some(job);
                    self.finish(job.task != Task::Check || self.now.boot_ms - 1_000_000 >= check_passes_from_ms);
                }
                Step::Wait(until) => self.now.boot_ms = until.map_or(ends_ms, |until| until.min(ends_ms)),
            }
        }
    }

    fn outcome(&self) -> (Option<Unfinished>, u64) {
        let report = self.machine.deletion_report().expect("the drain has ended");
        (report.unfinished, report.took_ms)
    }

    fn restart_at_epoch(&mut self, epoch: u64) {
        self.restart();
        self.machine = self.machine.clone().with_pod_epoch(epoch);
    }
}

#[test]
fn it_ends_as_soon_as_the_pod_is_drained_and_waits_for_a_delay_only_if_that_fits() {
    for (delay_ms, check_passes_from_ms, in_flight, expected) in [
        (0, 0, 0, (None, 100)),
        (4500, 0, 0, (None, 4600)),
        (0, 7000, 0, (None, 7100)),
        (LIMIT_MS, 2000, 0, (Some(Unfinished::Delay), 2100)),
        (0, u64::MAX, 0, (Some(Unfinished::Check), LIMIT_MS)),
        (0, 0, 1, (Some(Unfinished::Writes), LIMIT_MS)),
    ] {
        let mut world = with_delay(World::new(1, true), delay_ms);
        world.in_flight = in_flight;
        let waiter = world.delete();
        let hooks = world.wait_out(waiter, check_passes_from_ms);
        assert_eq!(world.outcome(), expected);
        assert_eq!(hooks, [Task::OnPrepare(0)][..usize::from(in_flight == 0)], "on-seal must not run");
    }
}

#[test]
fn a_drain_under_way_keeps_its_clock_but_not_its_last_check() {
    let mut world = with_delay(draining(0, true), 3_600_000);
    world.settle(3_590_000);
    let waiter = world.delete();
    world.wait_out(waiter, 0);
    assert_eq!(world.outcome(), (None, 10_000));

    let mut world = with_delay(draining(0, true), 0);
    world.settle(1000);
    world.now.boot_ms += 10;
    let waiter = world.delete();
    world.wait_out(waiter, u64::MAX);
    assert_eq!(world.outcome().0, Some(Unfinished::Check));
}

#[test]
fn the_wait_alone_starts_nothing_and_takes_two_seconds() {
    let mut world = with_delay(World::new(1, true), 0);
    let waiter = world.machine.wait_for_drain(world.now);
    assert_eq!(world.machine.wait_ends(waiter), world.now.boot_ms + 2000);
    assert_eq!(world.settle(60_000).state, State::Open);
}

#[test]
fn on_a_busy_node_the_coordinators_word_keeps_the_wait_open_for_the_sidecars_hook() {
    let mut world = with_delay(World::new(0, false), 1000);
    let waiter = world.machine.wait_for_drain(world.now);
    world.machine.set_terminating(Terminating::NeedsDrain);
    assert_eq!(world.settle(5000).state, State::Open);
    assert!(world.machine.wait_ends(waiter) > world.now.boot_ms);
    world.machine.pre_stop(world.now);
    world.wait_out(waiter, 0);
    assert_eq!(world.outcome(), (None, 6100));
}

#[test]
fn the_sidecars_hook_alone_drains_only_if_no_sigterm_follows() {
    for (sigterm, state) in [(true, State::Open), (false, State::Closing)] {
        let mut world = with_delay(World::new(1, true), 0);
        world.machine.pre_stop(world.now);
        assert_eq!(world.settle(900).state, State::Open);
        if sigterm {
            world.machine.stop(world.now);
        }
        assert_eq!((world.settle(100).state, world.machine.deletion_report()), (state, None));
    }
}

#[test]
fn a_released_pod_does_not_wait() {
    let mut sealed = with_delay(draining(0, true), 0);
    sealed.machine.call(&signed(Action::Seal, 1, 0), sealed.now);
    assert_eq!(sealed.settle(1).state, State::Sealed);
    let waiter = sealed.delete();
    assert_eq!(sealed.machine.wait_ends(waiter), sealed.now.boot_ms);

    let mut forced = with_delay(World::new(0, true), 5000);
    let waiter = forced.delete();
    forced.machine.set_terminating(Terminating::NeedsNoDrain);
    assert_eq!((forced.machine.wait_ends(waiter), forced.machine.deletion_report()), (forced.now.boot_ms, None));
}

#[test]
fn a_grace_period_that_ends_early_is_never_reported_as_drained() {
    let mut world = with_delay(World::new(0, false), 5000);
    world.delete();
    world.settle(2000);
    world.machine.stop(world.now);
    world.settle(10_000);
    assert_eq!(world.outcome(), (Some(Unfinished::Delay), 2000));
}

#[test]
fn a_restarted_sidecar_undoes_it_unless_the_pod_is_to_drain() {
    for (signed_epoch, pod_epoch, reopens) in [(0, 0, true), (0, 1, false), (1, 0, false)] {
        let mut world = with_delay(World::new(1, false), 5000);
        world.delete();
        world.machine.call(&signed(Action::Prepare, signed_epoch, 0), world.now);
        assert_eq!(world.settle(100).state, State::Draining);
        world.restart_at_epoch(pod_epoch);
        world.step();
        world.save(true, true);
        world.step();
        assert_eq!(world.job.is_some_and(|job| job.task == Task::OnCancel(0)), reopens);
        assert_eq!(world.settle(1).state, if reopens { State::Open } else { State::Draining });
    }
}

#[test]
fn a_lost_state_leaves_a_draining_pod_closed_with_a_new_clock_and_no_seal() {
    let mut world = draining(1, false);
    world.machine.call(&signed(Action::Seal, 1, 0), world.now);
    assert_eq!(world.settle(9000).state, State::Sealed);
    world.disk = None;
    world.restart_at_epoch(1);
    assert_eq!(world.machine.gate(), Gate::Shut);
    assert!(matches!(world.settle(1), Status { state: State::Draining, epoch: 1, elapsed_ms: 0, problem: None, .. }));

    // The kubelet's copy of the annotation was behind.
    world.machine.follow_pod_epoch(2);
    assert!(matches!(world.settle(1), Status { state: State::Open, epoch: 2, .. }));
    world.disk = None;
    world.restart_at_epoch(2);
    world.machine.call(&signed(Action::Prepare, 1, 0), world.now);
    assert_eq!(world.settle(1000).state, State::Open, "a late prepare is still refused");
}

#[test]
fn under_any_order_of_events_drained_means_closed_for_the_delay_with_a_check_that_passed_since() {
    let mut drained = 0;
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let delay_ms = rng.u64(..3000);
        let mut world = with_delay(World::new(rng.usize(..3), true), delay_ms);
        let (mut last_write_ms, mut last_pass_ms, mut epoch, mut hook_ms) = (0, 0, 0, None);
        while world.machine.deletion_report().is_none() && world.now.boot_ms < 1_100_000 {
            match rng.u8(..60) {
                0 => {
                    epoch += 1;
                    let action = if epoch % 2 == 1 { Action::Prepare } else { Action::Cancel };
                    world.machine.call(&signed(action, epoch, 0), world.now);
                }
                1 => drop(world.machine.call(&Call::ByHand(Action::Cancel), world.now)),
                2 => {
                    world.machine.pre_stop(world.now);
                    hook_ms.get_or_insert(world.now.boot_ms);
                }
                3..6 => drop(world.machine.wait_for_drain(world.now)),
                6 => world.save(rng.bool(), false),
                7..22 => world.save(true, true),
                22..36 => {
                    let ok = rng.bool();
                    if ok && world.job.is_some_and(|job| job.task == Task::Check) {
                        last_pass_ms = world.now.boot_ms;
                    }
                    world.finish(ok);
                }
                36..42 => world.in_flight = u64::from(world.machine.gate() != Gate::Shut),
                _ => world.now.boot_ms += rng.u64(..400),
            }
            if world.machine.gate() != Gate::Shut || world.in_flight > 0 {
                last_write_ms = world.now.boot_ms;
            }
            world.step();
            let is_overdue = hook_ms.is_some_and(|at| world.now.boot_ms >= at + LIMIT_MS);
            assert!(!is_overdue || world.machine.deletion_report().is_some(), "seed {seed}");
        }
        if world.machine.deletion_report().is_some_and(|report| report.unfinished.is_none()) {
            assert!(hook_ms.is_some() && last_pass_ms >= last_write_ms + delay_ms, "seed {seed}");
            drained += 1;
        }
    }
    assert!(drained > 200);
}
