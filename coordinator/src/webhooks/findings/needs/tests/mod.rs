//! Needs, as `check` reports them for small manifests.

mod presets;
mod sources;

use drainwell_protocol::keys;
use serde_json::{Value, json};

use crate::cli::check::{ReadOptions, Report};

/// A StatefulSet with a preset, and the ConfigMap `config` that it mounts at `/etc/app`.
#[derive(Clone)]
struct App {
    preset: &'static str,
    workload: Value,
    others: Vec<Value>,
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn config_map(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

impl App {
    fn new(preset: &'static str, args: &str) -> Self {
        let container = json!({
            "name": "app", "args": args.split_whitespace().collect::<Vec<_>>(),
            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
        });
        let template = json!({
            "metadata": {"labels": {keys::ENABLED: "true"}, "annotations": {keys::PRESET: preset}},
            "spec": {"containers": [container], "volumes": [{"name": "config", "configMap": {"name": "config"}}]},
        });
        let spec = json!({"replicas": 3, "template": template});
        let workload =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "app"}, "spec": spec});
        Self { preset, workload, others: Vec::new() }
    }

    /// With this text as `/etc/app/main`, and as `opensearch.yml`.
    fn file(&self, text: &str) -> Self {
        self.beside(&[config_map("config", &json!({"main": text, "opensearch.yml": text}))])
    }

    fn beside(&self, others: &[Value]) -> Self {
        Self { others: others.to_vec(), ..self.clone() }
    }

    /// With some YAML merged into that file.
    fn config(&self, change: &str) -> Self {
        let mut config = yaml(self.others[0]["data"]["main"].as_str().unwrap());
        json_patch::merge(&mut config, &yaml(change));
        self.file(&config.to_string())
    }

    fn merge(&self, pointer: &str, change: &Value) -> Self {
        let mut this = self.clone();
        json_patch::merge(this.workload.pointer_mut(pointer).unwrap(), change);
        this
    }

    fn container(&self, change: &str) -> Self {
        self.merge("/spec/template/spec/containers/0", &yaml(change))
    }

    fn arg(&self, word: &str) -> Self {
        let mut this = self.clone();
        this.workload["spec"]["template"]["spec"]["containers"][0]["args"].as_array_mut().unwrap().push(word.into());
        this
    }

    fn env(&self, name: &str, value: &str) -> Self {
        self.container(&json!({"env": [{"name": name, "value": value}]}).to_string())
    }

    fn key(&self, name: &str, value: &str) -> Self {
        self.merge("/spec/template/metadata/annotations", &json!({format!("{}{name}", keys::PREFIX): value}))
    }

    fn report(&self) -> Report {
        let objects = [std::slice::from_ref(&self.workload), &self.others].concat();
        Report::of_objects(objects, None, None, ReadOptions::default())
    }

    /// What is said of each need, and the need.
    fn needs(&self) -> Vec<(String, String)> {
        let report = self.report().to_string();
        let lines = report.lines().skip_while(|line| !line.contains("It needs this")).skip(1);
        let pairs = lines.map_while(|line| line.strip_prefix("    - ")?.split_once(": "));
        pairs.map(|(outcome, need)| (outcome.to_owned(), need.to_owned())).collect()
    }

    /// What is said of the need that has these words.
    #[track_caller]
    fn outcome(&self, words: &str) -> String {
        let found = self.needs().into_iter().find(|(_, need)| need.contains(words));
        found.unwrap_or_else(|| panic!("no need has {words:?}:\n{}", self.report())).0
    }
}

fn loki() -> App {
    App::new("loki", "-config.file=/etc/app/main -target=ingester")
        .file("{common: {path_prefix: /data}, ingester: {kafka_ingestion: {enabled: true}}}")
}

fn fluent_bit() -> App {
    App::new("fluent-bit", "-c /etc/app/main").file(
        "{service: {http_server: on}, pipeline: {inputs: [{name: forward}], outputs: [{name: http, retry_limit: no_limits}]}}",
    )
}

fn without_kafka() -> App {
    loki().config("ingester: null")
}

#[test]
fn an_unmet_need_fails_the_check_and_names_the_value_to_set() {
    let report = without_kafka().report();
    let error = "error: drainwell.dev/preset: a need of loki is not met: They read from Kafka.";
    assert!(report.verdict().is_err() && report.to_string().contains(error), "{report}");
    assert!(report.to_string().contains("loki.structuredConfig.ingester.kafka_ingestion.enabled"), "{report}");
}

#[test]
fn a_loss_that_drainwell_would_report_is_only_warned_of() {
    let report = fluent_bit().config("pipeline: {outputs: [{name: http, retry_limit: 12}]}").report();
    let warning = "warning: drainwell.dev/preset: a need of fluent-bit is not met: Each output";
    assert!(report.verdict().is_ok() && report.to_string().contains(warning), "{report}");
}

#[test]
fn a_need_is_lifted_once_all_the_keys_that_have_it_are_your_own() {
    let app = App::new("celery", "celery worker -Q mail").key("on-prepare", "- exec: [stop]");
    assert_eq!(app.outcome("only the queue"), "NOT MET");
    let app = app.key("on-cancel", "- exec: [start]");
    assert_eq!(app.outcome("only the queue"), "lifted by your keys");
    app.report().verdict().unwrap();
}

#[test]
fn a_manifest_that_shows_nothing_meets_no_need_and_fails_none() {
    for preset in drainwell_protocol::presets::Preset::all() {
        let app = App::new(preset.name, "").container("{command: [/start.sh], envFrom: [{secretRef: {name: hidden}}]}");
        let needs = app.needs();
        assert_eq!(needs.len(), preset.needs.len());
        for (outcome, need) in needs {
            assert!(outcome.starts_with("untested") && !outcome.contains("failed to run"), "{need} {outcome}");
        }
        app.report().verdict().unwrap();
    }
}
