//! What the chart renders, and the files that are generated.

use serde_json::{Value, json};

use crate::repository::{COORDINATOR, documents, items, read, run};

fn template(flags: &[&str]) -> Result<String, String> {
    let common = ["template", "drainwell", "deploy/chart", "--namespace=drainwell", "--kube-version=1.33.0"];
    run("helm", &[&common, flags].concat())
}

fn render(values: &str) -> Vec<Value> {
    documents(&template(&["--set", values]).unwrap())
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn webhooks(objects: &[Value]) -> Vec<&Value> {
    objects.iter().flat_map(|object| items(&object["webhooks"])).collect()
}

fn selects(selector: &Value, labels: &Value) -> bool {
    selector.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value)
}

#[test]
fn the_crd_and_the_plain_manifests_have_not_drifted() {
    let crd = run(COORDINATOR, &["crd"]).unwrap();
    assert!(documents(&crd) == documents(&read("deploy/chart/files/drain-crd.yaml")), "run deploy/generate");
    let manifests = template(&["--no-hooks"]).unwrap();
    assert!(documents(&manifests) == documents(&read("deploy/manifests/drainwell.yaml")), "run deploy/generate");
}

#[test]
fn the_chart_lints_and_has_the_programs_version() {
    run("helm", &["lint", "--strict", "--kube-version=1.33.0", "deploy/chart"]).unwrap();
    let version = env!("CARGO_PKG_VERSION");
    let chart = documents(&read("deploy/chart/Chart.yaml")).remove(0);
    assert_eq!([&chart["version"], &chart["appVersion"]], [version; 2]);
    assert_eq!(read("CHANGELOG.md").lines().find_map(|line| line.strip_prefix("## ")), Some(version));
    let values = documents(&read("deploy/chart/values.yaml")).remove(0);
    for program in ["coordinator", "sidecar"] {
        assert_eq!(values[program]["image"], format!("drainwell-{program}:{version}"));
    }
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    for (values, words) in [
        ("watchNamespace={a}", "watchNamespace"),
        ("watchNamespaces=a", "watchNamespaces"),
        ("watchNamespaces={Not_A_Name}", "watchNamespaces"),
        ("coordinator.image.tag=1", "image"),
        ("coordinator.logFormat=xml", "logFormat"),
        ("coordinator.podLabels.drainwell\\.dev/enabled=yes", "cannot set drainwell.dev/enabled"),
        ("webhooks.port=70000", "port"),
        ("webhooks.port=9830", "must differ"),
        ("tls.secretName=a", "tls.caBundle"),
    ] {
        let error = template(&["--set", values]).unwrap_err();
        assert!(error.contains(words), "{values}: {error}");
    }
}

#[test]
fn aks_is_told_to_leave_the_webhooks_alone_unless_a_value_says_otherwise() {
    let key = "admissions.enforcer/disabled";
    for (values, expected) in [
        (json!({}), json!({key: "true"})),
        (json!({"a": "b"}), json!({key: "true", "a": "b"})),
        (json!({key: "false"}), json!({key: "false"})),
    ] {
        let objects = documents(&template(&["--set-json", &format!("webhooks.annotations={values}")]).unwrap());
        let configurations = objects.iter().filter(|object| object["webhooks"].is_array());
        assert_eq!(configurations.map(|it| &it["metadata"]["annotations"]).collect::<Vec<_>>(), [&expected; 2]);
    }
}

#[test]
fn only_webhooks_that_a_pod_opts_in_to_fail_closed_and_none_carries_a_bundle() {
    let objects = render("grafanaAnnotations=true");
    assert_eq!(webhooks(&objects).len(), 12);
    for webhook in webhooks(&objects) {
        let first = &webhook["objectSelector"]["matchExpressions"][0];
        let opted_in = first["key"].as_str().is_some_and(|key| key.starts_with("drainwell.dev/"))
            || ["opted-in", "opts-in", "opts-in-or-changes-its-keys"]
                .iter()
                .any(|name| webhook["matchConditions"][0]["name"] == *name);
        assert_eq!(webhook["failurePolicy"] == "Fail", opted_in, "{webhook}");
        assert!(first["operator"] != "In" || first["values"] == json!(drainwell_core::config::ENABLED));
        assert!(webhook["clientConfig"].get("caBundle").is_none());
    }
}

#[test]
fn with_watch_namespaces_nothing_cluster_wide_is_granted_but_by_name() {
    let objects = render("watchNamespaces={a,b},grafanaAnnotations=true");
    let role = of_kind(&objects, "ClusterRole").into_iter().find(|role| role["metadata"]["name"] == "drainwell");
    assert!(items(&role.unwrap()["rules"]).iter().all(|rule| rule["resourceNames"].is_array()));
    for webhook in webhooks(&objects).into_iter().filter(|webhook| webhook["name"] != "install-check.drainwell.dev") {
        assert_eq!(webhook["namespaceSelector"]["matchExpressions"][0]["values"], json!(["a", "b"]));
    }
}

#[test]
fn the_check_before_an_upgrade_has_the_new_values_and_rights_of_its_own_that_only_read() {
    let hooks = |values| -> Vec<_> {
        let is_hook = |object: &Value| object["metadata"]["annotations"]["helm.sh/hook"] == "pre-upgrade";
        render(values).into_iter().filter(is_hook).collect()
    };
    // A value of null is absent, as new ones are after `--reuse-values`.
    for (values, kind, roles, args) in [
        ("upgradeCheck=null,sidecar.intercept=null", "ClusterRole", 1, vec!["--sidecar-intercept=redirect"]),
        (
            "sidecar.intercept=port,watchNamespaces={a,b}",
            "Role",
            2,
            vec!["--sidecar-intercept=port", "--watch-namespaces=a,b"],
        ),
    ] {
        let hooks = hooks(values);
        assert_eq!((of_kind(&hooks, kind).len(), hooks.len()), (roles, 2 + 2 * roles));
        let pod = &of_kind(&hooks, "Job")[0]["spec"]["template"]["spec"];
        assert_eq!(items(&pod["containers"][0]["args"])[1..], args);
        assert_eq!(pod["serviceAccountName"], of_kind(&hooks, "ServiceAccount")[0]["metadata"]["name"]);
        let mut verbs = hooks.iter().flat_map(|hook| items(&hook["rules"])).flat_map(|rule| items(&rule["verbs"]));
        assert!(verbs.all(|verb| verb == "get" || verb == "list"));
    }
    assert_eq!(hooks("upgradeCheck.enabled=false").len(), 0);
}

#[test]
fn two_releases_share_no_object_but_the_crd() {
    let names = |namespace: &str| -> Vec<_> {
        let objects = documents(&template(&["--namespace", namespace, "--set=crd.install=false"]).unwrap());
        objects.iter().map(|o| json!([o["kind"], o["metadata"]["namespace"], o["metadata"]["name"]])).collect()
    };
    let (first, second) = (names("drainwell"), names("team"));
    assert!(first.iter().all(|name| !second.contains(name)));
}

#[test]
fn monitors_and_policies_name_the_ports_and_labels_that_exist() {
    let objects = render(
        "serviceMonitor.enabled=true,serviceMonitor.labels.release=p,podMonitor.enabled=true,\
         webhooks.port=10250,coordinator.metricsPort=10251,networkPolicy.enabled=true,networkPolicy.isolatedNamespaces={a}",
    );
    let one = |kind| of_kind(&objects, kind)[0];
    let (service, pod, job) = (one("Service"), &one("Deployment")["spec"]["template"], &one("Job")["spec"]["template"]);
    assert!(!selects(&service["spec"]["selector"], &job["metadata"]["labels"]));

    let monitor = one("ServiceMonitor");
    let endpoint = &monitor["spec"]["endpoints"][0];
    assert!(selects(&monitor["spec"]["selector"]["matchLabels"], &service["metadata"]["labels"]));
    assert!(items(&service["spec"]["ports"]).iter().any(|p| p["name"] == endpoint["port"] && p["port"] == 9830));
    assert_eq!((&endpoint["honorLabels"], &monitor["metadata"]["labels"]["release"]), (&json!(true), &json!("p")));
    assert_eq!(one("PodMonitor")["spec"]["podMetricsEndpoints"][0]["port"], drainwell_protocol::CONTAINER);

    let [own, sidecars] = of_kind(&objects, "NetworkPolicy")[..] else { panic!("two policies were expected") };
    assert!(
        [pod, job].iter().all(|pod| selects(&own["spec"]["podSelector"]["matchLabels"], &pod["metadata"]["labels"]))
    );
    let admitted: Vec<_> = items(&own["spec"]["ingress"]).iter().map(|rule| &rule["ports"][0]["port"]).collect();
    let served: Vec<_> = items(&pod["spec"]["containers"][0]["ports"]).iter().map(|p| &p["containerPort"]).collect();
    assert_eq!(admitted, served);
    let rule = &sidecars["spec"]["ingress"][0];
    assert_eq!(rule["ports"][0]["port"], drainwell_protocol::ADMIN_PORT);
    assert!(selects(&rule["from"][0]["podSelector"]["matchLabels"], &pod["metadata"]["labels"]));
}

#[test]
fn the_policy_on_groups_knows_each_preset_that_joins_one() {
    let policies = read("deploy/chart/templates/admission-policies.yaml");
    let joining: Vec<_> = drainwell_protocol::presets::Preset::all()
        .iter()
        .filter(|preset| read(format!("presets/{}.yaml", preset.name)).contains("\n  group:"))
        .collect();
    let known = ["cortex", "loki-classic", "tempo"];
    assert!(!joining.is_empty() && policies.contains(&format!(".find('{}')", known.join("|"))));
    let is_known = |name: &str| known.iter().any(|word| name.contains(word));
    assert!(joining.iter().all(|preset| is_known(preset.name)), "add the new one to the policy");
}
