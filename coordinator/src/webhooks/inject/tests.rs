//! What injection does to a pod.

mod deletion;
mod host_network;
mod intercept;
mod mesh;
mod platform;
mod probes;
mod resources;

use drainwell_protocol::keys;
use drainwell_protocol::settings::Problem;
use drainwell_protocol::spec::{RedirectSpec, SidecarSpec};
use serde_json::{Value, json};

use super::SidecarTemplate;
use super::pod::Injected;
use super::pod_context::PodContext;
use crate::cache::read::pod::{DELETION_COST, LEAVING_COST};

fn inject(pod: Value, template: &SidecarTemplate, public_key: &str) -> Result<Injected, Vec<Problem>> {
    super::inject(pod, template, public_key, &PodContext::default())
}

fn template() -> SidecarTemplate {
    let resources = json!({"requests": {"cpu": "10m"}, "limits": {"memory": "1Mi"}});
    SidecarTemplate {
        image: "sidecar:1".into(),
        resources: serde_json::from_value(resources).unwrap(),
        pull_secrets: vec![],
    }
}

fn pod(annotations: &Value) -> Value {
    json!({
        "metadata": {"labels": {keys::ENABLED: "true"}, "annotations": annotations},
        "spec": {
            "fieldFromTheFuture": 1,
            "containers": [
                {
                    "name": "app",
                    "ports": [{"name": "http", "containerPort": 8080}, {"name": "admin", "containerPort": 8081}],
                    "livenessProbe": {"httpGet": {"port": "http"}},
                    "readinessProbe": {"tcpSocket": {"port": "http"}},
                    "startupProbe": {"httpGet": {"port": "admin"}},
                    "lifecycle": {"preStop": {"httpGet": {"port": "http"}}, "postStart": {"httpGet": {"port": "http"}}},
                },
                {"name": "other", "ports": [{"name": "http", "containerPort": 53, "protocol": "UDP"}]},
            ],
        },
    })
}

fn gated() -> Value {
    pod(&json!({keys::INGEST_PORTS: "http"}))
}

/// The same under `intercept: port`.
fn by_name() -> Value {
    pod(&json!({keys::INGEST_PORTS: "http", keys::INTERCEPT: "port"}))
}

fn init_container<'a>(pod: &'a Value, name: &str) -> &'a Value {
    pod["spec"]["initContainers"].as_array().unwrap().iter().find(|container| container["name"] == name).unwrap()
}

fn sidecar(pod: &Value) -> &Value {
    init_container(pod, "drainwell")
}

fn args(container: &Value) -> impl Iterator<Item = &str> {
    container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap())
}

fn spec_of(pod: &Value) -> SidecarSpec {
    SidecarSpec::from_container_args(args(sidecar(pod))).unwrap()
}

fn redirect_of(pod: &Value) -> RedirectSpec {
    RedirectSpec::from_args(args(init_container(pod, "drainwell-redirect"))).unwrap()
}

fn injected(pod: Value) -> Value {
    inject(pod, &template(), "KEY").unwrap().pod
}

fn init_names(pod: &Value) -> Vec<&str> {
    pod["spec"]["initContainers"].as_array().unwrap().iter().map(|c| c["name"].as_str().unwrap()).collect()
}

fn denial(pod: Value) -> String {
    inject(pod, &template(), "KEY").unwrap_err()[0].to_string()
}

#[test]
fn under_port_the_name_moves_and_probes_and_hooks_still_reach_the_application() {
    let pod = injected(by_name());
    let app = &pod["spec"]["containers"][0];
    assert_eq!(app["ports"], json!([{"containerPort": 8080}, {"name": "admin", "containerPort": 8081}]));
    assert_eq!(spec_of(&pod).deletion.containers[0].pre_stop["httpGet"]["port"], 8080);
    for place in ["livenessProbe/httpGet", "readinessProbe/tcpSocket", "lifecycle/postStart/httpGet"] {
        assert_eq!(app.pointer(&format!("/{place}/port")).unwrap(), 8080, "{place}");
    }
    assert_eq!(app["startupProbe"]["httpGet"]["port"], "admin");
    assert_eq!(pod["spec"]["containers"][1]["ports"], gated()["spec"]["containers"][1]["ports"]);
    assert_eq!(sidecar(&pod)["ports"][1], json!({"name": "http", "containerPort": 9821}));
    assert_eq!(pod["spec"]["fieldFromTheFuture"], 1);
    assert_eq!(pod["metadata"]["labels"], json!({keys::ENABLED: "true", keys::INGEST: "open"}));
}

#[test]
fn an_application_that_is_itself_a_native_sidecar_starts_after_ours() {
    let mut pod = by_name();
    let mut app = pod["spec"]["containers"].as_array_mut().unwrap().remove(0);
    app["restartPolicy"] = "Always".into();
    pod["spec"]["initContainers"] = json!([app]);
    let pod = injected(pod);
    assert_eq!(init_names(&pod), ["drainwell", "app"]);
    assert_eq!(pod["spec"]["initContainers"][1]["livenessProbe"]["httpGet"]["port"], 8080);
}

#[test]
fn a_second_invocation_changes_nothing() {
    for ports in ["http", "8080/tcp", "14317=8080, admin"] {
        for intercept in ["port", "redirect"] {
            let once = injected(pod(&json!({keys::INGEST_PORTS: ports, keys::INTERCEPT: intercept})));
            assert_eq!(injected(once.clone()), once, "{ports} {intercept}");
        }
    }
}

#[test]
fn a_second_invocation_keeps_what_other_webhooks_did() {
    let mut pod = injected(gated());
    pod["spec"]["initContainers"][1]["image"] = "mirror/sidecar:1".into();
    let others = [json!({"name": "setup"}), json!({"name": "mesh", "restartPolicy": "Always"})];
    pod["spec"]["initContainers"].as_array_mut().unwrap().splice(0..0, others);
    let pod = injected(pod);
    assert_eq!(init_names(&pod), ["setup", "drainwell-redirect", "drainwell", "mesh"]);
    assert_eq!(sidecar(&pod)["image"], "mirror/sidecar:1");
}

#[test]
fn a_copy_of_a_released_pod_starts_open_with_a_new_sidecar() {
    let old = SidecarTemplate { image: "sidecar:0".into(), ..template() };
    let redirected = pod(&json!({keys::INGEST_PORTS: "http", keys::INTERCEPT: "redirect"}));
    let mut copy = inject(redirected, &old, "OLD").unwrap().pod;
    assert_eq!(init_names(&copy), ["drainwell-redirect", "drainwell"]);
    copy["metadata"]["labels"][keys::INGEST] = "closed".into();
    copy["metadata"]["annotations"] = json!({keys::INGEST_PORTS: "http"});
    for key in keys::WRITTEN.iter().chain(&[keys::FORCE_REMOVE]) {
        copy["metadata"]["annotations"][key] = "1".into();
    }
    assert_eq!(injected(copy), injected(gated()));
}

#[test]
fn a_copy_gets_the_deletion_cost_that_its_owner_gave_and_not_a_leaving_pods() {
    for (cost, saved, expected) in [(LEAVING_COST, Some("7"), Some("7")), (i32::MIN, None, None), (5, None, Some("5"))]
    {
        let copy = pod(
            &json!({keys::INGEST_PORTS: "http", DELETION_COST: cost.to_string(), keys::SAVED_DELETION_COST: saved}),
        );
        assert_eq!(injected(copy)["metadata"]["annotations"][DELETION_COST].as_str(), expected);
    }
}

#[test]
fn dollar_signs_reach_the_sidecar_as_written() {
    let pod = injected(pod(&json!({keys::ON_PREPARE: "POST :8080/flush?a=$(HOME)"})));
    let args = sidecar(&pod)["args"].as_array().unwrap();
    assert!(args.contains(&json!("--on-prepare=POST :8080/flush?a=$$(HOME)")), "{args:?}");
}

#[test]
fn only_a_rollouts_pods_are_probed_every_second() {
    let period = |pod| sidecar(&injected(pod))["readinessProbe"]["periodSeconds"].clone();
    let mut argo = gated();
    argo["metadata"]["labels"]["rollouts-pod-template-hash"] = "abc".into();
    assert_eq!((period(argo), period(gated())), (json!(1), json!(5)));
}

#[test]
fn the_sidecar_never_runs_as_root() {
    for (user, expected) in [(json!(null), json!(65532)), (json!(0), json!(65532)), (json!(1000), json!(null))] {
        let mut pod = gated();
        pod["spec"]["securityContext"] = json!({"runAsUser": user});
        assert_eq!(sidecar(&injected(pod))["securityContext"]["runAsUser"], expected);
    }
}

#[test]
fn the_sidecar_runs_as_the_application_where_only_containers_have_a_user() {
    let mut pod = worker(&json!({keys::INGEST_PORTS: "http"}));
    pod["spec"]["containers"][0]["securityContext"] = json!({"runAsUser": 1337});
    assert_eq!(sidecar(&injected(pod))["securityContext"]["runAsUser"], 1000);
}

#[test]
fn a_pod_without_commands_gets_no_empty_dir() {
    assert!(!injected(gated()).to_string().contains("emptyDir"));
}

#[test]
fn pull_secrets_are_added_once() {
    let mut pod = gated();
    pod["spec"]["imagePullSecrets"] = json!([{"name": "a"}]);
    let template = SidecarTemplate { pull_secrets: vec!["a".into(), "b".into()], ..template() };
    let pod = inject(pod, &template, "KEY").unwrap().pod;
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "a"}, {"name": "b"}]));
}

#[test]
fn a_host_port_around_the_gate_is_warned_of_and_under_redirect_there_is_none() {
    let warnings = |mut pod: Value| {
        pod["spec"]["containers"][0]["ports"][0]["hostPort"] = 80.into();
        inject(pod, &template(), "KEY").unwrap().warnings
    };
    assert!(warnings(by_name())[0].message.contains("hostPort"));
    assert_eq!(warnings(gated()), []);
}

#[test]
fn a_pod_that_cannot_be_gated_is_denied_with_the_key_and_the_fix() {
    assert!(denial(pod(&json!({keys::INGEST_PORTS: "web"}))).ends_with("use one of: http, admin"));
    assert!(denial(pod(&json!(null))).starts_with(keys::INGEST_PORTS));
    let mut clash = gated();
    clash["spec"]["containers"][0]["name"] = "drainwell".into();
    assert!(denial(clash).contains("rename it"));
}

#[test]
fn any_field_of_the_wrong_type_is_survived() {
    fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
        for (key, child) in value.as_object().into_iter().flatten() {
            pointers(child, format!("{at}/{}", key.replace('/', "~1")), all);
        }
        for (index, child) in value.as_array().into_iter().flatten().enumerate() {
            pointers(child, format!("{at}/{index}"), all);
        }
        all.push(at);
    }
    let whole =
        json!({keys::INGEST_PORTS: "http", keys::DELETE_GRACE: "9s", keys::SIDECAR_RESOURCES: "limits: {cpu: 2}"});
    let whole = injected(pod(&whole));
    let mut all = Vec::new();
    pointers(&whole, String::new(), &mut all);
    for pointer in all {
        for wrong in [json!(null), json!(7), json!("x"), json!([]), json!({})] {
            let mut pod = whole.clone();
            *pod.pointer_mut(&pointer).unwrap() = wrong;
            if let Ok(injected) = inject(pod, &template(), "KEY") {
                assert_eq!(injected.pod["metadata"]["labels"][keys::INGEST], "open", "{pointer}");
            }
        }
    }
}

/// A pod whose second container takes the calls, and has variables of every kind.
fn worker(annotations: &Value) -> Value {
    let mut pod = pod(annotations);
    pod["spec"]["containers"].as_array_mut().unwrap().reverse();
    json_patch::merge(
        &mut pod["spec"]["containers"][1],
        &json!({
            "image": "app:1",
            "securityContext": {"runAsUser": 1000},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "env": [
                {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "s", "key": "password"}}},
                {"name": "UNUSED", "valueFrom": {"secretKeyRef": {"name": "s", "key": "other"}}},
                {"name": "LOGIN", "value": "admin:$(PASSWORD)"},
            ],
        }),
    );
    pod
}

#[test]
fn the_sidecar_gets_only_the_variables_that_it_fills_in_and_no_further_container() {
    let hook = "- http: PUT :admin/$(POD_NAME)\n  headers: {Authorization: Basic $(LOGIN)}";
    let pod = injected(worker(&json!({keys::ON_PREPARE: hook})));
    assert_eq!(init_names(&pod), ["drainwell"]);
    let env = sidecar(&pod)["env"].as_array().unwrap();
    assert_eq!(
        env.iter().map(|it| &it["name"]).take(4).collect::<Vec<_>>(),
        ["PASSWORD", "LOGIN", "POD_NAME", "INJECTED_IMAGE"]
    );
    assert_eq!(pod["spec"]["volumes"].as_array().unwrap().len(), 1);
    assert_eq!(pod["spec"]["shareProcessNamespace"], Value::Null);
}

#[test]
fn a_variable_or_container_that_the_pod_lacks_is_denied_unless_it_may_come_from_a_secret() {
    let mut pod = worker(&json!({keys::ON_PREPARE: "- http: PUT :admin/\n  body: $(PASSWROD)"}));
    assert!(
        denial(pod.clone())
            .ends_with("line 2: PASSWROD is not in the env of the container app; did you mean $(PASSWORD)?")
    );
    let source = json!([{"secretRef": {"name": "s"}}]);
    pod["spec"]["containers"][1]["envFrom"] = source.clone();
    assert_eq!(sidecar(&injected(pod))["envFrom"], source);
    assert!(denial(worker(&json!({keys::INGEST_PORTS: "http", keys::CONTAINER: "ap"}))).ends_with("did you mean app?"));
}

#[test]
fn commands_run_in_a_twin_of_the_application_that_a_second_invocation_leaves_as_it_is() {
    let annotations =
        json!({keys::CONTAINER: "app", keys::ON_PREPARE: "- signal: TSTP app", keys::DRAINED_WHEN: "exit"});
    let mut pod = worker(&annotations);
    pod["spec"]["initContainers"] = json!([{"name": "setup"}]);
    let pod = injected(pod);
    assert_eq!(init_names(&pod), ["drainwell-install", "drainwell", "setup", "drainwell-runner"]);
    let (app, runner) = (&pod["spec"]["containers"][1], &pod["spec"]["initContainers"][3]);
    for field in ["/image", "/env", "/securityContext", "/volumeMounts/0"] {
        assert_eq!(runner.pointer(field).unwrap(), app.pointer(field).unwrap());
    }
    assert_eq!((&runner["ports"], &pod["spec"]["shareProcessNamespace"]), (&Value::Null, &json!(true)));
    assert_eq!(app["volumeMounts"][1]["subPath"], "restart-lock/open");
    let evictable = &pod["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"];
    assert_eq!(evictable, "drainwell-shared");
    assert_eq!(injected(pod.clone()), pod);
}

#[test]
fn a_pod_is_given_its_preset_s_sidecar_keys_and_keeps_them_when_the_preset_changes() {
    let mut pod = injected(pod(&json!({keys::PRESET: "vmagent", keys::INGEST_PORTS: "http"})));
    assert_eq!(injected(pod.clone()), pod);
    let annotations = &mut pod["metadata"]["annotations"];
    assert!(annotations[keys::INGEST_PORTS] == "http" && annotations[keys::LATE_WRITES] == "forward");
    assert!(annotations[keys::DELAY].is_null());
    // As an earlier release would have written it.
    annotations[keys::DRAINED_WHEN] = "GET :8081/earlier".into();
    let args = sidecar(&injected(pod))["args"].to_string();
    assert!(args.contains("--drained-when=GET :8081/earlier"), "{args}");
}
