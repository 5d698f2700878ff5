//! The plugin run as a program, with no cluster.
#![cfg(test)]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-drainwell");
const SAMPLE: &str = "../coordinator/tests/check/ingester.yaml";

/// The exit code, and all that it printed.
fn run(program: &str, arguments: &str, kubeconfig: &str) -> (i32, String) {
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR")).env_clear();
    let output =
        command.env("PATH", Path::new(PLUGIN).parent().unwrap()).env("KUBECONFIG", kubeconfig).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_ends(arguments: &str, kubeconfig: &str, code: i32, words: &str) -> String {
    let (ended, output) = run(PLUGIN, arguments, kubeconfig);
    assert!(
        ended == code && output.contains(words),
        "{arguments}: expected {code} and {words:?}, got {ended}:\n{output}"
    );
    output
}

fn file(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

#[test]
fn both_programs_offer_the_same_check() {
    let coordinator = Path::new(PLUGIN).with_file_name("drainwell-coordinator");
    let expected = run(coordinator.to_str().unwrap(), &format!("check {SAMPLE}"), "/absent");
    assert!(expected.1.contains("is kept for 12h"), "{expected:?}");
    for arguments in [format!("check {SAMPLE}"), format!("check -f {SAMPLE}")] {
        assert_eq!(run(PLUGIN, &arguments, "/absent"), expected);
    }
    let report: Value = serde_json::from_str(&run(PLUGIN, &format!("check {SAMPLE} -ojson"), "/absent").1).unwrap();
    assert_eq!([&report["managedWorkloads"], &report["errors"]], [1, 0]);
    assert_ends("check absent.yaml", "/absent", 1, "found 1 error");
}

#[test]
fn presets_need_no_cluster() {
    assert_ends("presets", "/absent", 0, "\nvmagent ");
    assert_ends("presets VMAgent", "/absent", 0, "needs:");
    assert_ends("presets vmagnet", "/absent", 1, "did you mean vmagent?");
}

#[test]
fn each_preset_prints_as_a_values_file_that_opts_in_with_it() {
    let all: Value = serde_json::from_str(&assert_ends("presets -o json", "/absent", 0, "vmagent")).unwrap();
    for preset in all["items"].as_array().unwrap() {
        let name = preset["name"].as_str().unwrap();
        let page = assert_ends(&format!("presets {name}"), "/absent", 0, "#   delay: ");
        let values: Value = serde_saphyr::from_str(&page).unwrap();
        assert_eq!(values, preset["values"], "{name}");
        for entry in [r#""drainwell.dev/enabled":"true""#.to_owned(), format!(r#""drainwell.dev/preset":"{name}""#)] {
            assert!(values.to_string().contains(&entry), "{name}: {values}");
        }
    }
}

#[test]
fn a_mistake_in_the_command_line_has_its_own_exit_code() {
    assert_ends("force a", "/absent", 2, "--reason");
    assert_ends("force a --reason=", "/absent", 2, "say why");
    assert_ends("cancel a --timeout 5", "/absent", 2, "write 5s");
    assert_ends("status -n a/b", "/absent", 2, "is not a name");
}

#[test]
fn what_is_wrong_with_a_kubeconfig_is_said_without_quoting_it() {
    assert_ends("status", "/absent", 1, "there is no kubeconfig");
    assert_ends("status --kubeconfig /absent", "/absent", 1, "cannot read the kubeconfig /absent");
    let broken = file("users:\n- name: a\n  user: {token: s3cret, exec: [}\n");
    let output = assert_ends("status", broken.path().to_str().unwrap(), 1, "cannot read the kubeconfig");
    assert!(!output.contains("s3cret"), "{output}");
}

#[test]
fn the_context_chooses_the_server_and_one_that_never_answers_is_given_up() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", silent.local_addr().unwrap());
    let clusters = file(&json!({"clusters": [{"name": "lab", "cluster": {"server": server}}]}).to_string());
    let contexts = file(&json!({"contexts": [{"name": "lab", "context": {"cluster": "lab"}}]}).to_string());
    let list = format!("/absent:{}:{}", clusters.path().display(), contexts.path().display());

    assert_ends("status", &list, 1, "no current context; pass --context (it has: lab)");
    assert_ends("status --context prod", &list, 1, "no context \"prod\" (it has: lab)");
    let given_up = format!("at {server}/ failed: there was no answer in 100ms");
    assert_ends("status --context lab --request-timeout 100ms", &list, 1, &given_up);
}

/// A kubeconfig for an API server that has one Deployment, and answers for its ConfigMap with this status and body.
fn serve(deployment: Value, config_map: (u16, Value)) -> tempfile::NamedTempFile {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let (status, body) = match head.concat() {
                head if head.contains("/namespaces/n/configmaps/config ") => config_map.clone(),
                head if head.contains("/namespaces/n/deployments?") => (200, json!({"items": [deployment]})),
                _ => (200, json!({"items": []})),
            };
            let body = body.to_string();
            write!(stream, "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .ok();
        }
    });
    let contexts = json!([{"name": "lab", "context": {"cluster": "lab", "namespace": "n"}}]);
    let clusters = json!([{"name": "lab", "cluster": {"server": server}}]);
    file(&json!({"current-context": "lab", "clusters": clusters, "contexts": contexts}).to_string())
}

#[test]
fn a_live_check_tests_needs_against_the_config_maps_that_its_caller_may_read() {
    let container =
        json!({"name": "app", "args": ["--config.file=/a/b"], "volumeMounts": [{"name": "a", "mountPath": "/a"}]});
    let template = json!({
        "metadata": {"labels": {"drainwell.dev/enabled": "true"}, "annotations": {"drainwell.dev/preset": "prometheus"}},
        "spec": {"containers": [container], "volumes": [{"name": "a", "configMap": {"name": "config"}}]},
    });
    let deployment = json!({"metadata": {"name": "app", "namespace": "n"}, "spec": {"template": template}});
    let with = |text: &str| (200, json!({"metadata": {"name": "config", "namespace": "n"}, "data": {"b": text}}));
    for (config_map, code, words) in [
        (with("remote_write: [{url: a}]"), 0, "met: It has exactly one"),
        (with("global: {}"), 1, "server.remoteWrite"),
        (
            (403, json!({"message": r#"configmaps "config" is forbidden: User "a" cannot get resource "configmaps""#})),
            0,
            "the ConfigMap config is not checked: you lack the right to get",
        ),
    ] {
        let kubeconfig = serve(deployment.clone(), config_map);
        assert_ends("check", kubeconfig.path().to_str().unwrap(), code, words);
    }
}

#[test]
fn kubectls_completion_gets_candidates_and_then_whether_to_offer_files() {
    let complete = |words| run(env!("CARGO_BIN_EXE_kubectl_complete-drainwell"), words, "/absent");
    assert_eq!(complete("res"), (0, "resume\nrestart\n:4\n".to_owned()));
    assert_eq!(complete("restart --allow"), (0, "--allow-downtime\n:4\n".to_owned()));
    assert_eq!(complete("presets vma"), (0, "vmagent\n:4\n".to_owned()));
    assert_eq!(complete("check "), (0, ":0\n".to_owned()));
    assert_eq!(complete("cancel "), (0, ":4\n".to_owned()));
    assert_ends("completion bash", "/absent", 0, "--allow-downtime");
}
