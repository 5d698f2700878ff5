//! One test's namespace and its turn at the cluster.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use serde_json::{Value, json};

use super::history::{History, Seen};
use super::turns::Turn;
use super::{Api, Install, report, wait};

/// A new namespace at the `privileged` Pod Security level, deleted when this is dropped. If the test fails, what
/// the namespace held is printed first. It dereferences to that namespace's [`Api`].
pub struct Test {
    api: Api,
    history: History,
    install: Option<Install>,
    started: Instant,
    _turn: Turn,
}

impl Test {
    /// Runs beside other tests, and must leave the shared install alone.
    #[expect(clippy::new_without_default, reason = "it blocks, and makes a namespace")]
    pub fn new() -> Self {
        Self::begin(Turn::shared(false), None)
    }

    /// As [`Test::new`], for a test with few pods that waits a minute or more: it starts first and takes no slot.
    pub fn long() -> Self {
        Self::begin(Turn::shared(true), None)
    }

    /// Runs alone, and may disturb the install or the node. The install is restored afterwards.
    pub fn exclusive() -> Self {
        Self::begin(Turn::exclusive(), Some(Install::default()))
    }

    /// A further namespace within this test's turn, for scenarios that share an install which it has changed.
    pub fn beside(&self) -> Self {
        Self::begin(Turn::beside(), None)
    }

    fn begin(turn: Turn, install: Option<Install>) -> Self {
        let thread = std::thread::current();
        let name = thread.name().and_then(|name| name.rsplit("::").next()).unwrap_or("test");
        let name: String = name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        let api = Api::new(&format!("{}-{:04x}", name.to_lowercase(), fastrand::u16(..)));
        let labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
        api.apply(&json!({"kind": "Namespace", "metadata": {"name": api.namespace, "labels": labels}}));
        wait("the default service account", || api.find("ServiceAccount", "default"));
        Self { history: History::watch(&api), api, install, started: Instant::now(), _turn: turn }
    }

    #[track_caller]
    pub fn install(&self) -> &Install {
        self.install.as_ref().expect("only Test::exclusive() may disturb the install")
    }

    /// Every pod that the namespace has had, in order of creation. It comes from a watch, so it may lag a little.
    pub fn history(&self) -> Vec<Seen> {
        self.history.pods()
    }

    /// Waits until the history shows the pod with this UID deleted.
    #[track_caller]
    pub fn wait_deleted(&self, uid: &str) -> Seen {
        wait("a pod's deletion", || self.history().into_iter().find(|seen| seen.uid == uid && seen.deleted.is_some()))
    }

    /// Applies a cluster-wide object that is to go with the namespace.
    #[track_caller]
    pub fn apply_owned(&self, mut object: Value) -> Value {
        let uid = self.get("Namespace", &self.namespace)["metadata"]["uid"].take();
        object["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "Namespace", "name": self.namespace, "uid": uid}]);
        self.apply(&object)
    }

    /// Sets the namespace's Pod Security level.
    pub fn enforce(&self, level: &str) {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        self.patch("Namespace", &self.namespace, &json!({"metadata": {"labels": labels}}));
    }

    /// The bearer token of a new service account whose Role has these rules.
    #[track_caller]
    pub fn token(&self, account: &str, rules: &Value) -> String {
        let metadata = json!({"name": account});
        self.apply(&json!({"kind": "ServiceAccount", "metadata": metadata}));
        self.apply(&json!({"kind": "Role", "metadata": metadata, "rules": rules}));
        self.apply(&json!({
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": account},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.namespace}],
        }));
        let issued = self.call("POST", "ServiceAccount", &format!("{account}/token"), &json!({"spec": {}})).ok();
        super::text(&issued["status"]["token"]).to_owned()
    }
}

impl Deref for Test {
    type Target = Api;
    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        // A second panic that left this function would abort every test of the program.
        let failed = std::thread::panicking();
        if failed {
            let _ = catch_unwind(|| report::print(&self.api));
        }
        let restored = catch_unwind(AssertUnwindSafe(|| self.install.as_ref().map(Install::restore)));
        if !(failed && std::env::var_os("DRAINWELL_KEEP").is_some()) {
            self.call("DELETE", "Namespace", &self.namespace, &Value::Null);
        }
        if std::thread::current().name() != Some("main") {
            println!("{} took {:.0?}", self.namespace, self.started.elapsed());
        }
        assert!(failed || restored.is_ok(), "the install could not be restored");
    }
}
