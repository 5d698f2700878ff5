//! `drainwell-coordinator check`, run as a program with no cluster.
#![cfg(test)]

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const SAMPLE: &str = include_str!("ingester.yaml");

/// Whether it succeeded, and all that it printed.
fn run(args: &[&str], input: &[u8]) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_drainwell-coordinator"));
    command.arg("check").args(args).env_clear().current_dir(env!("CARGO_MANIFEST_DIR"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_says(input: &str, success: bool, words: &str) {
    let (succeeded, output) = run(&[], input.as_bytes());
    assert!(succeeded == success && output.contains(words), "expected {words:?} in:\n{output}");
}

fn objects() -> Vec<Value> {
    serde_saphyr::from_multiple(SAMPLE).unwrap()
}

#[test]
fn the_manual_shows_what_it_prints_for_a_valid_workload() {
    let (succeeded, output) = run(&["tests/check/ingester.yaml"], b"");
    assert!(succeeded && output.contains("is kept for 12h, and then until `GET :8080/drained` passes"), "{output}");
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/application.md")).unwrap();
    let excerpt = manual.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(excerpt.lines().count() > 3 && output.contains(excerpt), "{output}");
}

#[test]
fn every_example_is_valid() {
    let (succeeded, output) = run(&["../deploy/examples"], b"");
    assert!(succeeded && output.contains("is deleted"), "{output}");
}

#[test]
fn every_way_of_saving_the_same_objects_gives_the_same_report() {
    let report = |bytes: &[u8]| run(&[], bytes).1.split_once('\n').unwrap().1.to_owned();
    let [set, service] = &objects()[..] else { panic!("the sample has two objects") };
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(unit).collect();
    let texts = [
        SAMPLE.replace('\n', "\r\n"),
        format!("\u{feff}{}", SAMPLE.replace("---\n", "---\n\u{feff}")),
        format!("%YAML 1.2\n---\n# Source: a.yaml\n---\n\n--- # next\n{SAMPLE}...\n---\nreplicaCount: 1\n"),
        SAMPLE.replace("delay: 12h", "delay: 1s\n    drainwell.dev/delay: ' 12H '"),
        SAMPLE.replace("matchLabels:", "matchLabels: &all").replace("        app: ingester", "        <<: *all"),
        format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": [set, service]})).replace("  ", "\t"),
        json!([set, service]).to_string(),
        format!("{set}\n{service}"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        assert_eq!(report(&bytes), report(SAMPLE.as_bytes()), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn an_error_names_the_place_the_key_and_the_fix() {
    for (from, to, words) in [
        (
            "/delay",
            "/dealy",
            "input:1: StatefulSet logs/ingester\n  error: drainwell.dev/dealy: is not a known key; did",
        ),
        ("12h", "soon", "error: drainwell.dev/delay: "),
        ("\"true\"", "true", "drainwell.dev/enabled: must be a string; write \"true\""),
        ("ingest-ports: http", "ingest-ports: web", "use one of: http"),
        (
            "    drainwell.dev/replicas",
            "  drainwell.dev/replicas",
            "replicas: is under metadata, where nothing reads it",
        ),
        ("\n  annotations:", "\n  anotations:", "delay: is under metadata.anotations"),
        ("- name: ingester", "- name: drainwell", "rename it"),
        ("kind: StatefulSet", "kind: Statefulset", "is not drained"),
        ("kind: StatefulSet", "kind: DaemonSet", "delay: is not read here; move it to the pod template"),
        ("kind: StatefulSet\n", "", "no kind or apiVersion"),
        (
            "containerPort: 8080",
            "containerPort: '8080'",
            "spec.template.spec.containers[0].ports[0].containerPort: invalid",
        ),
        ("    - port: 80", "\t- port: 80", "input:31\n  error: is not valid YAML or JSON at line 41"),
    ] {
        assert!(SAMPLE.contains(from), "{from}");
        assert_says(&SAMPLE.replace(from, to), false, words);
    }
}

#[test]
fn a_lone_pod_and_a_delay_that_node_upgrades_will_not_wait_for_are_warned_of() {
    assert_says(&SAMPLE.replace("replicas: \"3\"", "replicas: \"1\""), true, "warning: with one pod");
    assert_says(&SAMPLE.replace("12h", "13h"), true, "GKE forces the pod out after 1h");
}

#[test]
fn an_autoscaler_that_keeps_two_pods_is_no_lone_pod() {
    let lone = SAMPLE.replace("    drainwell.dev/replicas: \"3\"\n", "");
    let spec = "{scaleTargetRef: {kind: StatefulSet, name: ingester}, minReplicas: 2, maxReplicas: 9}";
    let autoscaler =
        format!("{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{name: a}}, spec: {spec}}}");
    assert_says(&lone, true, "warning: with one pod");
    let (succeeded, output) = run(&[], format!("{lone}---\n{autoscaler}").as_bytes());
    assert!(succeeded && !output.contains("with one pod"), "{output}");
}

#[test]
fn a_file_mode_in_octal_is_read_as_kubectl_reads_it() {
    let volumes = "      volumes:\n        - name: script\n          configMap: {name: script, defaultMode: 0755}\n";
    assert_says(&SAMPLE.replace("      containers:\n", &format!("{volumes}      containers:\n")), true, "0 errors");
}

#[test]
fn the_pods_of_any_other_owner_are_judged_by_their_own_keys() {
    let mut pod = objects().remove(0)["spec"]["template"].take();
    for (delay, success, words) in
        [("10m", true, "An eviction is refused until"), ("soon", false, "error: drainwell.dev/delay")]
    {
        pod["metadata"]["annotations"]["drainwell.dev/delay"] = json!(delay);
        for (version, kind, mut object) in [
            ("v1", "Pod", pod.clone()),
            ("apps/v1", "DaemonSet", json!({"spec": {"template": pod}})),
            ("batch/v1", "CronJob", json!({"spec": {"jobTemplate": {"spec": {"template": pod}}}})),
            ("example.com/v1", "Runner", json!({"spec": {"template": pod}})),
        ] {
            (object["apiVersion"], object["kind"]) = (json!(version), json!(kind));
            assert_says(&object.to_string(), success, words);
        }
    }
}

fn under_port() -> String {
    SAMPLE.replace("ingest-ports: http", "ingest-ports: http\n        drainwell.dev/intercept: port")
}

#[test]
fn a_service_that_targets_the_number_goes_around_only_under_port_and_in_the_same_namespace() {
    let by_number = |text: &str| text.replace("targetPort: http", "targetPort: 8080");
    assert_says(&by_number(SAMPLE), true, "0 errors");
    assert_says(&by_number(&under_port()), false, "Service ingester-write reaches port 8080 around the sidecar");
    let moved = by_number(&under_port()).replace("write\n  namespace: logs", "write\n  namespace: b");
    assert_says(&moved, true, "0 errors");
}

#[test]
fn what_port_costs_is_said_once_whoever_chose_it() {
    let said = |args: &[&str], input: &str| run(args, input.as_bytes()).1.matches("allow lists").count();
    assert_eq!([said(&[], SAMPLE), said(&[], &under_port()), said(&["--sidecar-intercept=port"], SAMPLE)], [0, 1, 1]);
}

#[test]
fn a_redirect_that_cannot_work_is_an_error() {
    let namespace = |name: &str| {
        let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    };
    assert_says(&format!("{SAMPLE}---\n{}", namespace("logs")), false, "Pod Security level, baseline");
    assert_says(&format!("{SAMPLE}---\n{}", namespace("other")), true, "0 errors");
    assert_says(&format!("{}---\n{}", under_port(), namespace("logs")), true, "0 errors");
    let on_host = SAMPLE.replace("      containers:", "      hostNetwork: true\n      containers:");
    assert_says(&on_host, false, "remove hostNetwork");
}

#[test]
fn an_autoscaler_on_the_wrong_target_is_warned_of() {
    for (kind, name, words) in
        [("StatefulSet", "ingester", "will fight"), ("Drain", "statefulset-ingester", "does not follow")]
    {
        let spec = json!({"scaleTargetRef": {"kind": kind, "name": name}});
        let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "spec": spec});
        assert_says(&format!("{SAMPLE}---\n{autoscaler}"), true, words);
    }
}

#[test]
fn a_network_policy_must_let_in_the_coordinator_and_the_pods_that_forward() {
    let report = |rules: Value| {
        let mut objects = objects();
        for object in objects.iter_mut().filter(|object| object["kind"] == "StatefulSet") {
            object["spec"]["template"]["metadata"]["annotations"]["drainwell.dev/late-writes"] = "forward".into();
        }
        let spec = json!({"podSelector": {}, "ingress": rules});
        let metadata = json!({"name": "chart"});
        objects.push(
            json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}),
        );
        run(&["-"], json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string().as_bytes()).1
    };
    for (rules, lacks) in [
        (json!([{"ports": [{"port": 8080}]}]), [true, true]),
        (json!([{"ports": [{"port": 9820}]}]), [false, true]),
        (json!([{"from": [{"podSelector": {}}]}]), [true, false]),
        (json!([{"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}]), [true, true]),
        (json!([{"from": [{"namespaceSelector": {}}], "ports": [{"port": 9820, "endPort": 9821}]}]), [false, false]),
    ] {
        let report = report(rules);
        assert_eq!(["from port 9820", "from port 9821"].map(|words| report.contains(words)), lacks, "{report}");
        assert_eq!(["- port: 9820", "- port: 9821"].map(|words| report.contains(words)), lacks, "{report}");
    }
}

#[test]
fn a_rollout_is_judged_with_the_deployment_that_it_refers_to() {
    let mut deployment = objects().remove(0);
    deployment["kind"] = json!("Deployment");
    let rollout = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Rollout",
        "metadata": {"name": "r", "annotations": deployment["metadata"]["annotations"].take()},
        "spec": {"workloadRef": {"kind": "Deployment", "name": "ingester"}, "progressDeadlineSeconds": 99999},
    });
    assert_says(&rollout.to_string(), true, "is not checked");
    assert_says(&format!("{rollout}{deployment}"), true, "  Its declared size is 3");
}

#[test]
fn input_that_holds_nothing_or_cannot_be_read_fails_and_hides_nothing_else() {
    assert_says("", false, "no Kubernetes object");
    assert_says("Error: chart not found\n", false, "no Kubernetes object");
    assert_says(&format!("a: {{{{ .Values.b }}}}\n  c: [\n---\n{SAMPLE}"), false, "is kept for 12h");
    assert_says(&"[".repeat(100_000), false, "is not valid YAML");
    assert!(run(&[], b"a: b\n\xe9").1.contains("is not UTF-8 at line 2"));
    let (succeeded, output) = run(&["absent.yaml", "tests/check"], b"");
    assert!(
        !succeeded && output.contains("absent.yaml\n  error: No such file") && output.contains("1 managed workload")
    );
}

#[test]
fn a_damaged_manifest_never_crashes_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut input = String::new();
    for _ in 0..500 {
        let mut lines: Vec<_> = SAMPLE.lines().map(str::to_owned).collect();
        let (at, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
        match random.u8(..3) {
            0 => drop(lines.remove(at)),
            1 => lines.swap(at, other),
            _ => {
                lines[at] = format!(
                    "{}: {}",
                    lines[at].split(':').next().unwrap(),
                    random.choice(["7", "[]", "{}", "~", "\"\\e\""]).unwrap()
                );
            }
        }
        input += &(lines.join("\n") + "\n---\n");
    }
    let (succeeded, output) = run(&[], input.as_bytes());
    assert!(!succeeded && output.contains("managed workloads") && !output.contains('\u{1b}'));
}

#[test]
fn a_workload_for_windows_is_an_error() {
    let mut objects = objects();
    objects[0]["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/os": "windows"});
    assert_says(&json!(objects).to_string(), false, "error: drainwell.dev/enabled: the sidecar runs only on Linux");
}

#[test]
fn a_preset_is_printed_as_the_keys_that_it_expands_to() {
    let template = json!({
        "metadata": {"labels": {"drainwell.dev/enabled": "true"}, "annotations": {"drainwell.dev/preset": "vmagent"}},
        "spec": {"containers": [{"name": "vmagent", "ports": [{"name": "http", "containerPort": 8429}]}]},
    });
    let metadata = json!({"name": "vmagent", "annotations": {"drainwell.dev/delay": "1m"}});
    let workload =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": template}});
    for words in ["run against vmagent 1.", "late-writes: forward", "delay is yours", "It needs", "is kept for 1m"] {
        assert_says(&workload.to_string(), true, words);
    }
}
