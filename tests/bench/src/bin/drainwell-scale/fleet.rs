//! The StatefulSets, their write Services and their pods, which are written as a kubelet would have left them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use drainwell_tests::harness::{
    Api, Value, Workload, cluster, container, json, pod_spec, secs, text, wait, wait_within,
};

pub const SIZE: usize = 10;
/// Every pod's address is in this range, which is routed to loopback.
pub const ADDRESSES: &str = "10.89.0.0/16";
const INJECTOR: &str = "MutatingWebhookConfiguration";

pub struct Fleet {
    pub api: Api,
    pub workloads: usize,
    /// The pods of each.
    size: usize,
    /// How many addresses other fleets have.
    addresses_taken: usize,
}

pub fn name(workload: usize) -> String {
    format!("ingester-{workload}")
}

/// Runs `work` for each index below `count`, on `threads` threads.
pub fn each(count: usize, threads: usize, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|i| *i < count).for_each(&work);
            });
        }
    });
}

/// A write whose answer is not parsed, to leave the CPU to what is measured.
pub fn write(api: &Api, method: &str, kind: &str, name: &str, body: &str) {
    let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let accept = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
    let response = Api::request(method, &api.path(kind, name), &[("content-type", format), ("accept", accept)], body);
    assert!(response.is_ok(), "{method} {kind} {name}: {}", response.body);
}

fn make_namespace(api: &Api) {
    api.apply(&json!({"kind": "Namespace", "metadata": {"name": api.namespace}}));
    wait("the default service account", || api.find("ServiceAccount", "default"));
}

/// `OnDelete` and the label `name` are what rollout-operator asks for. It has only the basic keys, since
/// a baseline leaves a workload alone if it has a key that it does not know.
fn stateful_set(name: &str, size: usize) -> Value {
    Workload::stateful_set(name, 0)
        .policy("delay", "1h")
        .policy("replicas", &size.to_string())
        .template("shed-period", "0s")
        .without("drained-when")
        .without("delete-grace")
        .set("/spec/updateStrategy/type", json!("OnDelete"))
        .set("/spec/template/metadata/labels/name", json!(name))
        .manifest
}

impl Fleet {
    pub fn new(namespace: &str, workloads: usize, size: usize, addresses_taken: usize) -> Self {
        let api = Api::new(namespace);
        make_namespace(&api);
        Self { api, workloads, size, addresses_taken }
    }

    pub fn address(&self, workload: usize, ordinal: usize) -> String {
        let number = self.addresses_taken + workload * self.size + ordinal;
        format!("10.89.{}.{}", number / 250, number % 250 + 1)
    }

    pub fn wait_idle(&self) {
        wait_within(secs(600), "each workload to have a Drain that is Idle", || {
            std::thread::sleep(secs(2));
            self.api.list("Drain", "").iter().filter(|drain| drain["status"]["phase"] == "Idle").count()
                == self.workloads
        });
    }

    /// A pod as the running coordinator's injector leaves it.
    pub fn injected_pod(&self) -> Value {
        let mut pod = stateful_set("sample", self.size)["spec"]["template"].take();
        pod["metadata"]["name"] = json!("sample");
        let mut pod = wait("the injector", || {
            let response = self.api.call("POST", "Pod", "?dryRun=All", &pod);
            if response.is_ok() { Ok(response.json()) } else { Err(response.body) }
        });
        // There is no kubelet, so a deleted pod goes only if it has no grace period.
        pod["spec"]["terminationGracePeriodSeconds"] = json!(0);
        let metadata = json!({"labels": pod["metadata"]["labels"], "annotations": pod["metadata"]["annotations"]});
        json!({"metadata": metadata, "spec": pod["spec"].take()})
    }

    /// Makes the pods itself, with the controllers and the injector out of the way, which is several times as quick.
    pub fn populate(&self, injected: &Value) {
        let api = &self.api;
        each(self.workloads, 4, |index| {
            write(api, "POST", "StatefulSet", "", &stateful_set(&name(index), self.size).to_string());
        });
        let sets = self.wait_for_all("a revision", |set| set["status"]["updateRevision"].is_string());
        cluster(&["stop", "kube-controller-manager"]);
        let mut injector = api.get(INJECTOR, "drainwell");
        api.delete(INJECTOR, "drainwell");
        let mut probe = injected.clone();
        probe["metadata"]["name"] = json!("sample");
        wait("the injector to be gone", || api.call("POST", "Pod", "?dryRun=All", &probe).is_ok());
        each(sets.len() * self.size, 6, |index| self.add_pod(&sets[index / self.size], index % self.size, injected));
        let size = json!({"spec": {"replicas": self.size}}).to_string();
        each(self.workloads, 4, |index| write(api, "PATCH", "StatefulSet", &name(index), &size));
        injector["metadata"] = json!({"name": "drainwell"});
        api.call("POST", INJECTOR, "", &injector).ok();
        cluster(&["start", "kube-controller-manager"]);
        self.wait_for_all("its pods ready", |set| set["status"]["availableReplicas"] == self.size);
        let service = |index| Workload::stateful_set(&name(index), 0).service().to_string();
        each(self.workloads, 4, |index| write(api, "POST", "Service", "", &service(index)));
    }

    fn add_pod(&self, set: &Value, ordinal: usize, injected: &Value) {
        let set_name = text(&set["metadata"]["name"]);
        let workload =
            set_name.rsplit('-').next().and_then(|number| number.parse().ok()).expect("it ends in its number");
        let mut pod = injected.clone();
        pod["metadata"]["ownerReferences"] = json!([{
            "apiVersion": "apps/v1", "kind": "StatefulSet", "name": set_name, "uid": set["metadata"]["uid"],
            "controller": true, "blockOwnerDeletion": true,
        }]);
        (pod["spec"]["nodeName"], pod["spec"]["subdomain"]) = (json!("simulated"), json!(set_name));

        let name = format!("{set_name}-{ordinal}");
        let labels = &mut pod["metadata"]["labels"];
        (labels["app"], labels["name"]) = (json!(set_name), json!(set_name));
        labels["controller-revision-hash"] = set["status"]["updateRevision"].clone();
        labels["statefulset.kubernetes.io/pod-name"] = json!(name);
        labels["apps.kubernetes.io/pod-index"] = json!(ordinal.to_string());
        (pod["metadata"]["name"], pod["spec"]["hostname"]) = (json!(name), json!(name));
        write(&self.api, "POST", "Pod", "?fieldValidation=Ignore", &pod.to_string());
        let status = running(&self.address(workload, ordinal)).to_string();
        write(&self.api, "PATCH", "Pod", &format!("{name}/status?fieldValidation=Ignore"), &status);
    }

    fn wait_for_all(&self, what: &str, test: impl Fn(&Value) -> bool) -> Vec<Value> {
        wait_within(secs(600), &format!("each StatefulSet to have {what}"), || {
            std::thread::sleep(secs(2));
            Some(self.api.list("StatefulSet", "")).filter(|sets| sets.iter().all(&test))
        })
    }
}

fn running(address: &str) -> Value {
    let since = "2026-01-01T00:00:00Z";
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": since}));
    let container = |name: &str| {
        json!([{
            "name": name, "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": since}},
            "image": name, "imageID": format!("sha256:{:064}", 0), "containerID": format!("containerd://{:064}", 0),
        }])
    };
    json!({"status": {
        "phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "startTime": since, "conditions": conditions,
        "initContainerStatuses": container(drainwell_protocol::CONTAINER), "containerStatuses": container("ingester"),
    }})
}

/// Bare pods that have nothing to do with Drainwell.
pub fn create_unmanaged(api: &Api, count: usize) {
    make_namespace(api);
    let spec = pod_spec(&container("web", "web", &[]));
    each(count, 6, |index| {
        let pod = json!({"metadata": {"name": format!("web-{index}"), "labels": {"app": "web"}}, "spec": spec});
        write(api, "POST", "Pod", "?fieldValidation=Ignore", &pod.to_string());
    });
}
