//! While the coordinator is down.

use std::time::Instant;

use drainwell_tests::harness::*;

use crate::expect;
use crate::plugin::plugin;

#[test]
fn killing_the_coordinator_neither_restarts_nor_shortens_a_clock() {
    let t = Test::exclusive();
    let app = t.start(&Workload::stateful_set("ingester", 1).declared().policy("delay", "1h"));
    app.declare(0);
    let pod = app.wait_draining(1).remove(0);
    let prepared = Instant::now();
    std::thread::sleep(secs(8));

    t.install().kill();
    Install::wait_ready();
    // The delay ends a little from now. A clock that began again with the new coordinator would run at least 8 s longer.
    let delay = secs(prepared.elapsed().as_secs() + 4);
    app.policy("delay", &format!("{}s", delay.as_secs()));

    expect::drained(&t, &pod, delay);
    let seen = t.wait_deleted(pod.uid());
    for mark in ["epoch", "prepared-at"] {
        assert_eq!(seen.pod.annotation(mark), pod.annotation(mark));
    }
    assert!(seen.deleted.unwrap() < prepared + delay + secs(8), "{:?}", seen.closed_for());
}

#[test]
fn an_outage_keeps_managed_pods_drains_deleted_ones_and_leaves_other_workloads_alone() {
    let t = Test::exclusive();
    let managed = t.create(&Workload::stateful_set("managed", 1).policy("delay", "0s"));
    let plain = t.start(&Workload::deployment("plain", 2).unmanaged());
    let deleted = t.start(&Workload::stateful_set("deleted", 1).without("delete-grace").env("FLUSH_AFTER_MS", "5000"));
    let writes = t.write_to(&[&deleted]);
    let held = managed.wait_open(1);
    t.install().stop();
    managed.scale(0);
    t.delete("StatefulSet", "deleted");

    plain.scale(1);
    let evicted = plain.wait_open(1).remove(0);
    evicted.evict().ok();
    t.wait_deleted(evicted.uid());
    let updated = plain.wait_open(1).remove(0);
    t.kubectl("rollout restart deployment/plain");
    t.wait_deleted(updated.uid());
    plain.wait_open(1);

    t.wait_event(&["FailedDelete", "managed-0"]);
    assert_eq!(managed.pods(), held);
    wait("the deleted pod to go", || t.pods("app=deleted").is_empty());
    assert_eq!(writes.tally().unflushed, 0);
    t.install().start();
    expect::drained(&t, &held[0], secs(0));
}

#[test]
fn status_says_that_nobody_leads_and_a_coordinator_that_returns_ends_the_controllers_back_off() {
    let t = Test::exclusive();
    let apps = [Workload::stateful_set("a", 1), Workload::deployment("b", 1)].map(|workload| t.start(&workload));
    for app in &apps {
        app.wait_phase("Idle");
    }
    t.install().stop();
    for app in &apps {
        app.scale(2);
    }

    wait("the Lease to lapse", || plugin(&t, "status").stdout.contains("no coordinator leads"));
    assert!(!plugin(&t, "status").says("Unknown").stdout.contains("Idle  "));
    // A controller's pause doubles with each failure, so by itself each would now wait for well over half a minute.
    std::thread::sleep(secs(42));
    t.install().start();

    let back = Instant::now();
    wait_within(secs(25), "the missing pods", || apps.iter().all(|app| app.pods().len() == 2));
    println!("the missing pods came {:.1?} after the coordinator", back.elapsed());
}
