//! Times drains: one at a time from the changed size to the prepare call, and a hundred at once to their end.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use drainwell_protocol::keys;
use drainwell_tests::harness::{Value, client, json, runtime, secs, text};
use futures::{AsyncBufReadExt, TryStreamExt};

use crate::fleet::{self, Fleet, SIZE};
use crate::row;
use crate::sidecars::Sidecars;

const SAMPLES: usize = 300;

const DELAY: Duration = secs(10);

pub fn declare(fleet: &Fleet, workload: usize, size: usize, delay: Duration) {
    let annotations =
        json!({"drainwell.dev/replicas": size.to_string(), "drainwell.dev/delay": format!("{}s", delay.as_secs())});
    let patch = json!({"metadata": {"annotations": annotations}}).to_string();
    fleet::write(&fleet.api, "PATCH", "StatefulSet", &fleet::name(workload), &patch);
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_millis();
    format!("p50 {} ms, p99 {} ms, max {} ms", at(50), at(99), at(100))
}

/// The clock starts before the change is sent, so the API server's own work on it counts. Each drain is cancelled.
pub fn one_by_one(fleet: &Fleet, sidecars: &Sidecars) {
    let sample = |index: usize| {
        let workload = index * 7 % fleet.workloads;
        let (top, sent) = (fleet.address(workload, SIZE - 1), Instant::now());
        declare(fleet, workload, SIZE - 1, secs(3600));
        let prepared = sidecars.wait(&top, true).expect("it is prepared");
        declare(fleet, workload, SIZE, secs(3600));
        sidecars.wait(&top, false);
        std::thread::sleep(Duration::from_millis(20));
        prepared - sent
    };
    let samples = SAMPLES.min(3 * fleet.workloads);
    row(&format!("Changed size to prepare call, {samples} times"), spread((0..samples).map(sample).collect()));
}

/// Each loses its top pod. A drain has finished when a watch shows that pod deleted.
pub fn all_at_once(fleet: &Fleet, sidecars: &Sidecars, workloads: Range<usize>) {
    let (count, client) = (workloads.len(), client());
    let version = fleet.api.get("Pod", "?limit=1")["metadata"]["resourceVersion"].take();
    let path = fleet.api.path("Pod", &format!("?watch=true&timeoutSeconds=180&resourceVersion={}", text(&version)));
    let watch = runtime().spawn(async move {
        let metadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        let request = http::Request::get(path).header("accept", metadata).body(Vec::new())?;
        let mut lines = std::pin::pin!(client.request_stream(request).await?.lines());
        let (mut released, mut deleted) = (HashMap::new(), HashMap::new());
        while deleted.len() < count {
            let line = lines.try_next().await?.ok_or_else(|| anyhow::anyhow!("only {} pods went", deleted.len()))?;
            if line.contains(keys::RELEASED) {
                let (at, event) = (Instant::now(), serde_json::from_str::<Value>(&line)?);
                let times = if event["type"] == "DELETED" { &mut deleted } else { &mut released };
                times.entry(text(&event["object"]["metadata"]["name"]).to_owned()).or_insert(at);
            }
        }
        anyhow::Ok([released, deleted])
    });
    let sent = Instant::now();
    fleet::each(count, count, |index| declare(fleet, workloads.start + index, SIZE - 1, DELAY));
    let [released, deleted] = runtime().block_on(watch).expect("the watch does not panic").expect("every drain ends");

    let prepared = |workload| sidecars.prepared(&fleet.address(workload, SIZE - 1)).expect("it was drained");
    let late = |times: &HashMap<String, Instant>, workload| {
        let took = times[&format!("{}-{}", fleet::name(workload), SIZE - 1)] - prepared(workload);
        // The sidecar's clock counts whole milliseconds.
        (took + Duration::from_millis(1)).checked_sub(DELAY).expect("no pod goes before its delay is over")
    };
    row(
        &format!("{count} at once: first change to prepare call"),
        spread(workloads.clone().map(|w| prepared(w) - sent).collect()),
    );
    for (what, times) in [("released", released), ("deleted", deleted)] {
        let late = workloads.clone().map(|workload| late(&times, workload)).collect();
        row(&format!("{count} at once: end of the delay to pod {what}"), spread(late));
    }
}
