//! One pod's delay, between the real plan and the real state machine, under wrong wall clocks.

use std::sync::Arc;
use std::time::Duration;

use drainwell_protocol::machine::{self, Answer, Call, Machine, Now};

use crate::{
    Cause, Drain, DrainAnnotations, History, Ingest, LastCall, Pod, PodLayout, Policy, StatefulSet, Step, Time,
    Workload, WorkloadConfig, plan,
};

const DELAY_MS: u64 = 60_000;
const TICK_MS: u64 = 100;
const HOUR_MS: i64 = 3_600_000;

/// How far a clock is off before the middle of the delay, and after it.
type Skew = (i64, i64);

fn wall((before, after): Skew, elapsed_ms: u64) -> u64 {
    (1_800_000_000_000 + elapsed_ms).saturating_add_signed(if elapsed_ms < DELAY_MS / 2 { before } else { after })
}

/// A StatefulSet that was scaled from one pod to none.
fn workload() -> Workload {
    let policy =
        Policy { delay: Duration::from_millis(DELAY_MS), drain_on: vec![Cause::ScaleDown], ..Policy::default() };
    let annotations = DrainAnnotations { ingest: Some(Ingest::Open), ..DrainAnnotations::default() };
    Workload {
        object_version: crate::ObjectVersion::default(),
        replicas: 0,
        counted: 0,
        generation: 1,
        observed: true,
        config: Arc::new(WorkloadConfig { managed: true, policy, ..WorkloadConfig::default() }),
        problems: Vec::new(),
        layout: PodLayout::Ordinals(StatefulSet::default()),
        pods: vec![Pod { ordinal: Some(0), ready: true, started: true, annotations, ..Pod::default() }],
        former_pods: Vec::new(),
        reported: Arc::default(),
        is_deleted: false,
        all_pods: true,
        source: None,
        drain: Some(Drain { owner: Some(String::new()), outlives_workload: true, ..Drain::default() }),
        history: History::default(),
        last_downscale: None,
        claims: None,
        budgets: Vec::new(),
    }
}

/// The true time until the pod is released. With `hand_over`, a new leader takes over in the middle.
fn released_after_ms(node: Skew, coordinator: Skew, hand_over: bool) -> u64 {
    let mut group = [workload()];
    let config = machine::MachineConfig { gated: true, ..machine::MachineConfig::default() };
    let mut sidecar = Machine::start(config, Ok(None), Now::default());
    let released = (0..2 * HOUR_MS.unsigned_abs() / TICK_MS).map(|tick| tick * TICK_MS).find(|&elapsed| {
        let (now, on_node) =
            (Time(wall(coordinator, elapsed)), Now { boot_ms: elapsed, unix: wall(node, elapsed) / 1000 });
        group[0].pods[0].last_call.take_if(|_| hand_over && elapsed == DELAY_MS / 2);
        for step in plan(&group, true, now).remove(0).steps {
            let pod = &mut group[0].pods[0];
            match step {
                Step::Mark { annotations, .. } => pod.annotations = annotations,
                Step::Call { claims, .. } => {
                    let ticket = sidecar.call(&Call::Signed(claims.clone()), on_node);
                    while let machine::Step::Save(_) = sidecar.next(on_node, 0) {
                        sidecar.saved(Ok(()), on_node);
                    }
                    let answer = Ok((sidecar.answer(&ticket) == Some(Answer::Done), sidecar.status(on_node, 0)));
                    pod.last_call =
                        Some(LastCall::after(pod.last_call.as_ref(), claims.action, claims.epoch, answer, now));
                }
                other => panic!("a hold needs no {other:?}"),
            }
        }
        group[0].pods[0].annotations.released.is_some()
    });
    released.expect("the pod is released within two hours")
}

#[test]
fn the_delay_is_neither_cut_nor_stretched_by_clocks_that_differ_or_jump() {
    let skews = [(0, 0), (HOUR_MS, HOUR_MS), (-HOUR_MS, -HOUR_MS), (0, HOUR_MS), (0, -HOUR_MS)];
    for (node, coordinator) in skews.into_iter().flat_map(|node| skews.map(|coordinator| (node, coordinator))) {
        for hand_over in [false, true] {
            let took = released_after_ms(node, coordinator, hand_over);
            assert!(
                (DELAY_MS..DELAY_MS + 1000).contains(&took),
                "{took} ms with the node off by {node:?}, the coordinator by {coordinator:?}, hand-over {hand_over}"
            );
        }
    }
}
