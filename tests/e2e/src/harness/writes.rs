//! Live writes, and the count of those that were acknowledged and never flushed.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Api, App, Pod, container, image, items, pod_spec, text, wait, wait_eq};

#[derive(Clone, Debug, Deserialize)]
pub struct Tally {
    pub acknowledged: u64,
    /// Acknowledged and not flushed. After [`Writes::finish`] these are the lost writes.
    pub unflushed: u64,
    /// The same by pod name.
    #[serde(default)]
    pub unflushed_by_pod: BTreeMap<String, u64>,
    /// Attempts answered with 503, and retried.
    pub refused: u64,
    /// Attempts with any other failure, also retried.
    pub failed: u64,
    /// Acknowledgements by pod name.
    pub by_pod: BTreeMap<String, u64>,
    writing: bool,
}

/// The namespace's one ledger pod: the writer, and the sink to which the ingesters flush.
pub struct Writes {
    api: Api,
    ledger: Pod,
}

impl Api {
    /// Starts the ledger, writing at `rate` a second to each of `targets` (`NAME:PORT`). With none it is only a sink.
    #[track_caller]
    pub fn ledger(&self, targets: &[String], rate: u32) -> Writes {
        let (metadata, spec) = self.ledger_template(targets, rate);
        self.writes_of(Pod::new(self, self.apply(&json!({"kind": "Pod", "metadata": metadata, "spec": spec}))))
    }

    /// The same as the one pod of a DaemonSet that tolerates every taint, which no node drainer removes.
    #[track_caller]
    pub fn ledger_on_node(&self, node: &str, targets: &[String], rate: u32) -> Writes {
        let (metadata, mut spec) = self.ledger_template(targets, rate);
        spec["nodeSelector"] = json!({"kubernetes.io/hostname": node});
        spec["tolerations"] = json!([{"operator": "Exists"}]);
        let labels = &metadata["labels"];
        let spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
        self.apply(&json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec}));
        self.writes_of(wait("the ledger's pod", || self.pods("role=ledger").pop()))
    }

    /// Applies the ledger's Service, and returns the metadata and spec of its pod.
    #[track_caller]
    fn ledger_template(&self, targets: &[String], rate: u32) -> (Value, Value) {
        let args = ["ledger", &format!("--targets={}", targets.join(",")), &format!("--rate={rate}")];
        let metadata = json!({"name": "ledger", "labels": {"role": "ledger"}});
        let service = json!({"selector": {"role": "ledger"}, "ports": [{"port": 8080}]});
        self.apply(&json!({"kind": "Service", "metadata": metadata, "spec": service}));
        (metadata, pod_spec(&container("ledger", &image("testbed"), &args)))
    }

    #[track_caller]
    fn writes_of(&self, ledger: Pod) -> Writes {
        wait("the ledger to start", || ledger.http("GET", 8080, "/tally", "").is_ok());
        Writes { api: self.clone(), ledger }
    }

    /// Writes to the workloads' write Services, and returns once each of their open pods has taken a write.
    #[track_caller]
    pub fn write_to(&self, apps: &[&App]) -> Writes {
        let writes = self.ledger(&apps.iter().map(|app| format!("{}-write:8080", app.name)).collect::<Vec<_>>(), 40);
        writes.wait_for_writes_to(
            &apps.iter().flat_map(|app| app.pods()).filter(|pod| !pod.is_closed()).collect::<Vec<_>>(),
        );
        writes
    }
}

impl Writes {
    #[track_caller]
    pub fn tally(&self) -> Tally {
        serde_json::from_value(self.ledger.http("GET", 8080, "/tally", "").ok()).expect("the ledger sends a tally")
    }

    /// The hook calls that any ingester got, deleted pods too, in order, each as `POD METHOD /path`.
    #[track_caller]
    pub fn calls(&self) -> Vec<String> {
        items(&self.ledger.http("GET", 8080, "/calls", "").ok()).iter().map(|call| text(call).to_owned()).collect()
    }

    /// Waits until each of these pods has acknowledged a further write.
    #[track_caller]
    pub fn wait_for_writes_to(&self, pods: &[Pod]) {
        let before = self.tally().by_pod;
        wait(&format!("writes to reach {pods:?}"), || {
            let now = self.tally();
            let grew = pods.iter().all(|pod| now.by_pod.get(pod.name()) > before.get(pod.name()));
            if grew { Ok(()) } else { Err(now) }
        });
    }

    #[track_caller]
    pub fn stop(&self) {
        self.ledger.http("POST", 8080, "/stop", "").ok();
        wait_eq("the writer's activity", &false, || self.tally().writing);
    }

    /// Stops writing, and lets the pods that are left flush. What is then unflushed is lost.
    #[track_caller]
    pub fn finish(&self) -> Tally {
        self.stop();
        wait("the remaining pods to flush", || {
            let is_empty = |pod: &Pod| pod.http("GET", 8080, "/state", "").json()["queued"] == 0;
            self.tally().unflushed == 0 || self.api.pods("app").iter().filter(|pod| !pod.ip().is_empty()).all(is_empty)
        });
        self.tally()
    }

    /// Waits until the pod is gone, and says how many writes it took along. No later pod may have had its name.
    #[track_caller]
    pub fn lost_with(&self, pod: &Pod) -> u64 {
        wait(&format!("{pod:?} to go"), || self.api.find("Pod", pod.name()).is_none());
        let tally = self.tally();
        let lost = tally.unflushed_by_pod.get(pod.name()).copied().unwrap_or(0);
        println!("{} lost {lost} of {} acknowledged writes", pod.name(), tally.by_pod[pod.name()]);
        lost
    }

    #[track_caller]
    pub fn assert_none_lost(&self) {
        let tally = self.finish();
        assert!(tally.acknowledged > 0 && tally.unflushed == 0, "writes were lost, or none was made: {tally:?}");
    }
}
