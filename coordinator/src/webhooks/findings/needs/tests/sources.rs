//! Settings are found wherever people put them, and are untested wherever they cannot be seen.

use super::*;

const KAFKA: &str = "read from Kafka";
const SWITCH: &str = "ingester: {kafka_ingestion: {enabled: '${KAFKA}'}}";

fn volume(app: &App, source: &str) -> App {
    app.merge("/spec/template/spec", &yaml(&format!("volumes: [{{name: config, {source}}}]")))
}

fn script(app: &App, script: &str) -> App {
    app.container(&json!({"command": ["/bin/sh", "-ec"], "args": [script]}).to_string())
}

#[test]
fn a_setting_is_found_however_the_program_is_started_and_its_file_mounted() {
    let app = without_kafka();
    let mut from_config_map = loki().config(SWITCH).container("envFrom: [{prefix: KAF, configMapRef: {name: env}}]");
    from_config_map.others.push(config_map("env", &json!({"KA": "false"})));
    for (index, app) in [
        app.container("args: [--config.file, /etc/app/main]"),
        app.container("{command: [/sbin/tini, --, /usr/bin/loki], args: [-config.file=/etc/app/main]}"),
        app.container("{args: [-config.file=main], workingDir: /etc/app}"),
        app.container("args: ['-config.file=$(FILE)']").env("FILE", "/etc/app/main"),
        script(&app, "exec loki \\\n  -config.file='/etc/app/main'\n"),
        app.container("volumeMounts: [{name: other, mountPath: /etc}, {name: config, mountPath: /etc/app/}]"),
        app.container(
            "{args: [-config.file=/a.yaml], volumeMounts: [{name: config, mountPath: /a.yaml, subPath: main}]}",
        ),
        volume(&app, "configMap: {name: config, items: [{key: main, path: b/c}]}")
            .container("args: [-config.file=/etc/app/b/c]"),
        volume(&app, "projected: {sources: [{secret: {name: a}}, {configMap: {name: config}}]}"),
        app.file("\u{feff}# Ours\r\ningester:\r\n  kafka_ingestion:\r\n    enabled: False\r\n"),
        app.file(""),
        loki().config(SWITCH).env("KAFKA", "false"),
        from_config_map,
    ]
    .iter()
    .enumerate()
    {
        assert_eq!(app.outcome(KAFKA), "NOT MET", "{index}");
    }
}

#[test]
fn what_cannot_be_seen_is_untested_with_the_reason_and_is_no_error() {
    let app = without_kafka();
    let twice = [app.others[0].clone(), loki().others[0].clone()];
    let from_secret = "env: [{name: KAFKA, valueFrom: {secretKeyRef: {name: a, key: b}}}]";
    for (app, why) in [
        (app.beside(&[]), "the ConfigMap config was not found"),
        (app.beside(&twice), "several ConfigMaps are named config"),
        (volume(&app, "secret: {secretName: config}"), "its configuration file is in no ConfigMap"),
        (
            volume(&app, "configMap: {name: config, items: [{key: main, path: b}]}"),
            "its configuration file is in no ConfigMap",
        ),
        (app.container("volumeMounts: []"), "its configuration file is in no volume"),
        (app.container("args: [-target=ingester]"), "no flag names its configuration file"),
        (app.container("args: []"), "its arguments are in its image"),
        (app.container("command: [/start.sh]"), "another program starts it"),
        (app.arg("-config.file=/other"), "it has several configuration files"),
        (script(&app, "setup && loki -config.file=/etc/app/main"), "a script starts it"),
        (script(&app, "loki -config.file=/etc/app/main $MORE"), "a variable may hold more of its flags"),
        (app.file("a: [b"), "its configuration file cannot be read as YAML"),
        (app.file("ingester: ${INGESTER}"), "ingester is in a variable"),
        (app.config(SWITCH), "ingester.kafka_ingestion.enabled is in a variable"),
        (app.config(SWITCH).container(from_secret), "ingester.kafka_ingestion.enabled is in a variable"),
    ] {
        assert_eq!(app.outcome(KAFKA), format!("untested, since {why}"));
        app.report().verdict().unwrap();
    }
}

#[test]
fn a_variable_from_a_secret_is_known_to_be_set_and_a_whole_secret_may_set_any() {
    let airflow = App::new("celery", "airflow celery worker");
    let outcome = |change| airflow.container(change).outcome("finds the broker");
    assert_eq!(outcome("env: []"), "NOT MET");
    assert_eq!(outcome("env: [{name: CELERY_BROKER_URL, valueFrom: {secretKeyRef: {name: a, key: b}}}]"), "met");
    assert_eq!(outcome("envFrom: [{secretRef: {name: a}}]"), "untested, since some of its variables are in a Secret");
    assert_eq!(outcome("command: [/with-secrets]"), "untested, since what starts it may set variables");
}

#[test]
fn fluent_bits_classic_format_is_read_with_its_variables_and_not_past_an_include() {
    let classic = "# Ours\r\n@SET PORT=24224\r\n[SERVICE]\r\n    HTTP_Server  On\r\n\r\n[INPUT]\r\n\tName\tForward\r\n\
                   \tPort ${PORT}\r\n[OUTPUT]\r\n    Name es\r\n    Retry_Limit False\r\n";
    let needs = fluent_bit().file(classic).needs();
    assert!(needs.len() > 1 && needs.iter().all(|(outcome, _)| outcome == "met"), "{needs:?}");
    assert_eq!(fluent_bit().file(&classic.replace("=24224", "=5000")).outcome("forward input"), "NOT MET");
    for including in ["@INCLUDE inputs.conf", "includes: [inputs.yaml]"] {
        let outcome = fluent_bit().file(including).outcome("forward input");
        assert_eq!(outcome, "untested, since its configuration includes other files");
    }
}

#[test]
fn variables_that_double_one_another_do_not_fill_the_memory() {
    let double = |n: u32| json!({"name": format!("V{n}"), "value": format!("x$(V{0})$(V{0})", n - 1)});
    let app = loki().container(&json!({"env": (1..80).map(double).collect::<Vec<_>>()}).to_string());
    assert_eq!(app.outcome(KAFKA), "met");
}
