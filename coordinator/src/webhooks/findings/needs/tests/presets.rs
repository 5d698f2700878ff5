//! Each test in `presets/` tells a manifest that meets its need from one that does not.

use std::collections::BTreeSet;

use drainwell_protocol::presets::Preset;

use super::*;

fn celery() -> App {
    App::new("celery", "celery --app=tasks worker -Q celery").env("CELERY_BROKER_URL", "redis://redis")
}

fn airflow() -> App {
    App::new("celery", "").container(r#"args: [bash, -c, "exec \\\nairflow celery worker"]"#)
}

fn cortex() -> App {
    let app = App::new("cortex", "-config.file=/etc/app/main -target=ingester");
    with_claims(&app.container("image: cortex:v1.21.1").file("server: {http_listen_port: 8080}"))
}

fn agent() -> App {
    App::new("fluent-bit-agent", "-H -c /etc/app/main").file("pipeline: {inputs: [{name: tail, db: /var/log/db}]}")
}

fn nats() -> App {
    App::new("nats", "").env("NATS_SYSTEM_PASSWORD", "p").container("image: nats:2.14.2-alpine")
}

fn opensearch() -> App {
    App::new("opensearch", "-Enode.roles=data")
        .container("image: opensearchproject/opensearch:3")
        .file("plugins.security.disabled: true")
}

fn secure_opensearch() -> App {
    App::new("opensearch-secure", "-Enode.roles=data").file("").env("OPENSEARCH_INITIAL_ADMIN_PASSWORD", "a")
}

fn classic_loki() -> App {
    with_claims(&App::new("loki-classic", "-config.file=/etc/app/main -target=ingester").file("{}"))
}

fn collector() -> App {
    App::new("opentelemetry-collector", "--config=file:/etc/app/main").file(
        "
        exporters: {debug: , otlp/Far: {retry_on_failure: {max_elapsed_time: 0}}}
        processors: {batch: , tail_sampling: {decision_wait: 5s}}
        service:
          pipelines:
            traces: {processors: [batch], exporters: [debug, otlp/Far, a-connector]}",
    )
}

fn prometheus() -> App {
    App::new("prometheus", "--config.file /etc/app/main").file("remote_write: [{url: a}]")
}

fn tempo() -> App {
    App::new("tempo", "-config.file=/etc/app/main -target=live-store")
        .file("live_store: {partition_ring: {delete_inactive_partition_after: 35m}}")
}

fn block_builder() -> App {
    App::new("tempo-block-builder", "-config.file=/etc/app/main -target=block-builder")
        .file("block_builder: {partitions_per_instance: 1}")
}

fn vmagent() -> App {
    App::new("vmagent", "--remoteWrite.url=http://storage")
}

fn in_a_zone() -> App {
    loki().arg("-ingester.availability-zone=zone-a").merge("/metadata", &yaml("labels: {rollout-group: ingester}"))
}

fn with_claims(app: &App) -> App {
    app.merge("/spec", &yaml("volumeClaimTemplates: [{metadata: {name: data}}]"))
}

fn traces(change: &str) -> App {
    collector().config(&format!("service: {{pipelines: {{traces: {{{change}}}}}}}"))
}

fn reader(port: u16) -> App {
    let reader = json!({"pull": {"exporter": {"prometheus": {"port": port}}}});
    collector()
        .config(&json!({"service": {"telemetry": {"metrics": {"readers": [{"periodic": {}}, reader]}}}}).to_string())
}

fn meeting_every_need() -> Vec<App> {
    vec![
        celery(),
        celery().arg("--hostname=celery@%h"),
        airflow()
            .container("env: [{name: CELERY_APP, value: a}, {name: AIRFLOW__OPERATORS__DEFAULT_QUEUE, value: celery}]"),
        cortex(),
        cortex().config("querier: {query_store_after: 12h}").key("delay", "13h"),
        fluent_bit(),
        fluent_bit().config("pipeline: {outputs: [{name: stdout}]}"),
        fluent_bit().config("service: null").arg("-H"),
        agent(),
        nats(),
        loki(),
        loki().arg("-target=write"),
        without_kafka().arg("-ingester.kafka-ingestion-enabled"),
        with_claims(&in_a_zone()),
        classic_loki(),
        secure_opensearch(),
        opensearch(),
        opensearch().env("node.roles", "master,ingest,data,"),
        opensearch().container("args: [-Ea=b]"),
        opensearch().file("").env("DISABLE_SECURITY_PLUGIN", "true"),
        opensearch().container("env: [{name: node.name, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"),
        collector(),
        reader(8888),
        traces("exporters: [otlp/Far, otlp/sync], processors: []").config(
            "exporters: {otlp/sync: {sending_queue: {enabled: false}, retry_on_failure: {max_elapsed_time: 0s}}}",
        ),
        prometheus(),
        prometheus().arg("--web.external-url=https://a.example/"),
        prometheus().arg("--web.external-url=https://a.example/b").arg("--web.route-prefix=/"),
        tempo(),
        block_builder(),
        vmagent(),
        vmagent().arg("-httpListenAddr=:8429").arg("-httpListenAddr=:9000"),
    ]
}

/// Each with some words of the need that it fails.
fn failing_a_need() -> Vec<(App, &'static str)> {
    vec![
        (airflow(), "finds the broker"),
        (airflow(), "only the queue"),
        (celery().arg("-n").arg("mail@%h"), "default name"),
        (celery().arg("-Qcelery,mail"), "only the queue"),
        (cortex().container("args: [-target=querier]"), "are ingesters"),
        (cortex().container("image: cortex:v1.18.1"), "1.19"),
        (cortex().file("{}"), "8080"),
        (cortex().config("querier: {query_store_after: 12h}"), "Within the delay"),
        (cortex().key("delay", "30m"), "Within the delay"),
        (cortex().merge("/spec", &yaml("volumeClaimTemplates: null")), "have claims"),
        (fluent_bit().config("pipeline: {inputs: [{name: tail}]}"), "forward input"),
        (fluent_bit().config("pipeline: {inputs: [{name: forward, tls: on}]}"), "forward input"),
        (fluent_bit().config("service: {http_port: 80}"), "HTTP server"),
        (fluent_bit().config("service: null"), "HTTP server"),
        (fluent_bit().config("service: {storage.metrics: off}"), "storage metrics"),
        (fluent_bit().config("pipeline: {outputs: [{name: stdout}, {name: es}]}"), "Each output"),
        (agent().config("pipeline: {inputs: [{name: tail, db: a}, {name: systemd}]}"), "has a DB"),
        (agent().config("service: {http_port: 80}"), "HTTP server"),
        (agent().config("service: {storage.metrics: off}"), "storage metrics"),
        (agent().config("pipeline: {outputs: [{name: es}]}"), "Each output"),
        (nats().container("env: []"), "system account"),
        (nats().container("image: nats:2.14.2"), "has a shell"),
        (loki().container("args: [-target=querier]"), "are ingesters"),
        (without_kafka(), "Kafka"),
        (loki().arg("-ingester.kafka-ingestion-enabled=false"), "Kafka"),
        (loki().config("server: {http_listen_port: 80}"), "3100"),
        (loki().config("common: null"), "shutdown marker"),
        (in_a_zone(), "Zones"),
        (with_claims(&in_a_zone()).key("drain-on", "scale-down, update"), "Zones"),
        (loki().config("ingester: {chunk_retain_period: 1h}"), "retain"),
        (classic_loki().container("args: [-target=querier]"), "are ingesters"),
        (classic_loki().arg("-ingester.kafka-ingestion-enabled"), "Kafka"),
        (classic_loki().config("server: {http_listen_port: 80}"), "3100"),
        (classic_loki().merge("/spec", &yaml("volumeClaimTemplates: null")), "have claims"),
        (secure_opensearch().file("plugins.security.disabled: true"), "has TLS"),
        (secure_opensearch().file("plugins.security.ssl.http.enabled: false"), "has TLS"),
        (secure_opensearch().container("env: []"), "password"),
        (secure_opensearch().container("args: [-Enode.roles=master]"), "data nodes"),
        (secure_opensearch().file("node.name: one"), "pod's name"),
        (opensearch().file(""), "no TLS"),
        (opensearch().env("node.roles", "master,"), "data nodes"),
        (opensearch().config("node.name: one"), "pod's name"),
        (reader(9999), "8888"),
        (collector().config("service: {telemetry: {metrics: {level: None}}}"), "8888"),
        (traces("exporters: [debug]"), "which the check reads"),
        (collector().config("exporters: {otlp/Far: {sending_queue: {enabled: false}}}"), "switched off"),
        (collector().config("exporters: {otlp/Far: {retry_on_failure: null}}"), "retries without"),
        (collector().config("processors: {batch: {timeout: 1m}}"), "delay is longer"),
        (traces("processors: [tail_sampling]").key("delay", "5s"), "delay is longer"),
        (traces("processors: [tail_sampling]"), "Any pod"),
        (prometheus().arg("--web.listen-address=:80"), "9090"),
        (prometheus().arg("--web.external-url=https://a.example/b"), "9090"),
        (prometheus().file("global: {}"), "exactly one"),
        (prometheus().file("remote_write: [{url: a}, {url: b}]"), "exactly one"),
        (tempo().arg("-target=querier"), "are live-stores"),
        (tempo().config("server: {http_listen_port: 3100}"), "3200"),
        (tempo().file("{}"), "inactive partition"),
        (tempo().key("delay", "20m"), "inactive partition"),
        (tempo().arg("-live-store.partition-ring.delete-inactive-partition-after=0"), "inactive partition"),
        (block_builder().arg("-target=live-store"), "are block-builders"),
        (block_builder().arg("-server.http-listen-port=80"), "3200"),
        (block_builder().config("block_builder: {partitions_per_instance: 2}"), "one partition"),
        (vmagent().env("VM_httpListenAddr", ":80"), "8429"),
        (vmagent().arg("-tls"), "no TLS"),
        (vmagent().arg("-remoteWrite.flushInterval=10s"), "flush intervals"),
        (vmagent().arg("-streamAggr.config=/a"), "Any pod"),
    ]
}

fn with_a_test(preset: &Preset) -> impl Iterator<Item = &str> {
    preset.needs.iter().filter(|need| need.test.is_some()).map(|need| need.that.as_str())
}

#[test]
fn a_manifest_that_is_set_up_as_its_preset_asks_meets_every_need_that_has_a_test() {
    let apps = meeting_every_need();
    for app in &apps {
        for need in with_a_test(Preset::named(app.preset).unwrap()) {
            assert_eq!(app.outcome(need), "met", "{need}\n{}", app.workload);
        }
        app.report().verdict().unwrap();
    }
    for preset in Preset::all().iter().filter(|preset| with_a_test(preset).next().is_some()) {
        assert!(apps.iter().any(|app| app.preset == preset.name), "{} has no manifest here", preset.name);
    }
}

#[test]
fn every_test_fails_a_manifest_that_does_not_meet_its_need() {
    let mut failed = BTreeSet::new();
    for (app, words) in failing_a_need() {
        assert_eq!(app.outcome(words), "NOT MET", "{words}\n{}\n{:?}", app.workload, app.others);
        failed.extend(
            app.needs().into_iter().filter(|(_, need)| need.contains(words)).map(|(_, need)| (app.preset, need)),
        );
    }
    for preset in Preset::all() {
        for need in with_a_test(preset) {
            assert!(failed.contains(&(preset.name, need.to_owned())), "{}: nothing here fails {need}", preset.name);
        }
    }
}

#[test]
fn what_an_image_or_another_workload_may_decide_is_untested() {
    for (app, words) in [
        (App::new("celery", "celery -A tasks worker"), "finds the broker"),
        (App::new("celery", "celery -A tasks worker"), "only the queue"),
        (opensearch().file("").container("image: ours/search:1"), "no TLS"),
        (loki().arg("-ingester.availability-zone=a"), "Zones"),
        (traces("exporters: [kafka]").config("exporters: {kafka: {}}"), "which the check reads"),
        (collector().arg("--set=a=b"), "8888"),
        (prometheus().arg("--web.config.file=/web.yaml"), "9090"),
        (fluent_bit().config("pipeline: {inputs: []}").arg("-i").arg("forward"), "forward input"),
    ] {
        assert!(app.outcome(words).starts_with("untested, since"), "{words}: {}", app.outcome(words));
    }
}
