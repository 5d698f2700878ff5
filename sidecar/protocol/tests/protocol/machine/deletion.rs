//! The drain on deletion, and a sidecar that has lost its state.

use std::time::Duration;

use drainwell_protocol::deletion::{DeletionSpec, OnDeletion, Terminating, Unfinished};
use drainwell_protocol::held::HeldContainer;
use drainwell_protocol::hooks::HookRequest;
use drainwell_protocol::machine::Waiter;

use super::*;

const LIMIT_MS: u64 = 30_000;

fn spec(delay_ms: u64) -> DeletionSpec {
    DeletionSpec {
        grace: Duration::from_millis(LIMIT_MS),
        delay: Duration::from_millis(delay_ms),
        when: OnDeletion::Always,
        own_grace: Duration::from_secs(30),
        containers: vec![HeldContainer { name: "app".to_owned(), ..HeldContainer::default() }],
    }
}

fn with_spec(mut world: World, spec: DeletionSpec) -> World {
    world.machine = world.machine.with_deletion(spec);
    world
}

fn with_delay(world: World, delay_ms: u64) -> World {
    with_spec(world, spec(delay_ms))
}

impl World {
    /// Both hooks run.
    fn delete(&mut self) -> Waiter {
        self.machine.pre_stop(self.now);
        self.machine.wait_for_drain("app", self.now)
    }

    fn tell(&mut self, word: Terminating, granted_seconds: u64) {
        let request =
            HookRequest { terminating: Some(word), granted_ms: Some(granted_seconds * 1000), ..HookRequest::default() };
        self.machine.take_notice(&request, self.now);
        self.machine.follow_deletion(self.now);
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
fn with_a_check_it_ends_as_soon_as_that_passes_and_waits_for_a_delay_only_if_that_fits() {
    for (delay_ms, check_passes_from_ms, expected) in [
        (0, 0, (None, 100)),
        (4500, 0, (None, 4600)),
        (0, 7000, (None, 7100)),
        (LIMIT_MS, 2000, (Some(Unfinished::Delay), 2100)),
        (0, u64::MAX, (Some(Unfinished::Check), LIMIT_MS)),
    ] {
        let mut world = with_delay(World::new(1, true), delay_ms);
        let waiter = world.delete();
        assert_eq!(world.wait_out(waiter, check_passes_from_ms), [Task::OnPrepare(0)], "on-seal must not run");
        assert_eq!(world.outcome(), expected);
    }
}

#[test]
fn with_no_check_a_longer_delay_never_protects_less() {
    let out_of_time = (Some(Unfinished::Delay), LIMIT_MS);
    for (delay_ms, expected) in [(20_000, (None, 21_100)), (30_000, out_of_time), (600_000, out_of_time)] {
        let mut world = with_delay(World::new(0, false), delay_ms);
        let waiter = world.delete();
        world.wait_out(waiter, 0);
        assert_eq!(world.outcome(), expected);
    }
}

#[test]
fn a_write_that_never_ends_gets_half_of_the_time_and_on_prepare_still_runs() {
    let mut world = with_delay(World::new(1, true), 0);
    world.in_flight = 1;
    let (waiter, deleted_ms) = (world.delete(), world.now.boot_ms);
    assert_eq!(world.machine.cut_writes_at_ms(), Some(deleted_ms + LIMIT_MS / 2 - 1000));
    assert_eq!(world.wait_out(waiter, 0), [Task::OnPrepare(0)]);
    assert_eq!(world.outcome().1, LIMIT_MS / 2);
}

#[test]
fn the_application_keeps_its_own_grace_whatever_the_remover_grants() {
    for (granted_seconds, expected) in [
        (5, (Some(Unfinished::Start), 0)),
        (30, (Some(Unfinished::Start), 0)),
        (40, (Some(Unfinished::Check), 10_000)),
        (3600, (Some(Unfinished::Check), LIMIT_MS)),
    ] {
        let mut world = with_delay(World::new(1, true), 0);
        world.tell(Terminating::NeedsDrain, granted_seconds);
        let waiter = world.delete();
        world.wait_out(waiter, u64::MAX);
        assert_eq!(world.outcome(), expected);
    }
}

#[test]
fn writes_pass_for_as_long_as_the_application_would_have_slept() {
    let mut spec = spec(1000);
    spec.containers[0].pre_stop = serde_json::json!({"sleep": {"seconds": 15}});
    let mut world = with_spec(World::new(0, false), spec);
    let waiter = world.delete();
    world.settle(14_999);
    assert_eq!(world.machine.gate(), Gate::Open);
    world.wait_out(waiter, 0);
    assert_eq!(world.outcome(), (None, 17_100));
}

#[test]
fn a_pod_that_may_come_back_to_its_data_runs_no_hook_before_the_coordinators_word() {
    for (when, word, drains) in [
        (OnDeletion::IfTold, None, false),
        (OnDeletion::IfTold, Some(Terminating::NeedsDrain), true),
        (OnDeletion::UnlessTold, None, true),
        (OnDeletion::UnlessTold, Some(Terminating::NeedsNoDrain), false),
    ] {
        let mut world = with_spec(World::new(1, true), DeletionSpec { when, ..spec(0) });
        let waiter = world.delete();
        assert_eq!(world.settle(4000).state, State::Open);
        if let Some(word) = word {
            world.tell(word, 60);
        }
        assert_eq!(world.wait_out(waiter, 0).len(), usize::from(drains), "{when} {word:?}");
        assert_eq!(world.machine.deletion_report().is_some(), drains);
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
fn a_containers_hook_alone_starts_nothing_and_puts_off_a_restart_by_a_bounded_time() {
    let mut spec = spec(0);
    spec.containers[0].may_restart = true;
    let mut world = with_spec(World::new(1, true), spec);
    let waiter = world.machine.wait_for_drain("app", world.now);
    let waits_ms = [waiter, waiter.with_failed_probe()].map(|it| world.machine.wait_ends(it) - world.now.boot_ms);
    assert_eq!(waits_ms, [10_000, 2000]);
    assert_eq!(world.settle(60_000).state, State::Open);
}

#[test]
fn on_a_starved_node_either_hook_waits_for_the_other() {
    for sidecar_first in [false, true] {
        let mut world = with_delay(World::new(0, false), 1000);
        if sidecar_first {
            world.machine.pre_stop(world.now);
        } else {
            let waiter = world.machine.wait_for_drain("app", world.now);
            assert_eq!(world.machine.wait_ends(waiter), world.now.boot_ms + LIMIT_MS);
        }
        assert_eq!(world.settle(12_000).state, State::Open);
        let waiter = world.delete();
        world.wait_out(waiter, 0);
        assert_eq!(world.outcome(), (None, 14_000));
    }
}

#[test]
fn the_coordinators_word_stands_in_for_the_sidecars_hook() {
    let mut world = with_delay(World::new(0, false), 1000);
    let waiter = world.machine.wait_for_drain("app", world.now);
    world.tell(Terminating::NeedsDrain, 60);
    world.wait_out(waiter, 0);
    assert_eq!(world.outcome(), (None, 2100));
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
    forced.tell(Terminating::NeedsNoDrain, 60);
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
                    world.delete();
                    hook_ms.get_or_insert(world.now.boot_ms);
                }
                3..6 => drop(world.machine.wait_for_drain("app", world.now)),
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
            // As the gate does.
            if world.machine.cut_writes_at_ms().is_some_and(|at_ms| world.now.boot_ms >= at_ms) {
                world.in_flight = 0;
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
