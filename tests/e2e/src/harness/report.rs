//! What a failed test prints about its namespace.

use serde_json::Value;

use super::{Api, Install, items, text};

const LINE_LIMIT: usize = 50;

fn section(title: &str, lines: &[String]) {
    println!("--- {title}");
    for line in &lines[lines.len().saturating_sub(LINE_LIMIT)..] {
        println!("{line}");
    }
}

pub fn print(api: &Api) {
    let drains = api.call("GET", "Drain", "", &Value::Null).json();
    let drain =
        |drain: &Value| format!("{} spec={} status={}", drain["metadata"]["name"], drain["spec"], drain["status"]);
    section(&format!("Drains in {}", api.namespace), &items(&drains["items"]).iter().map(drain).collect::<Vec<_>>());

    let mut pods = Vec::new();
    for pod in api.pods("") {
        pods.push(format!("{pod:?} {}", pod["metadata"]["annotations"]));
        for status in ["initContainerStatuses", "containerStatuses"].iter().flat_map(|list| items(&pod["status"][list]))
        {
            if status["ready"] != true || status["restartCount"] != 0 {
                let name = text(&status["name"]);
                pods.push(format!(
                    "  {name}: {} {}",
                    status["state"],
                    pod.log(name).lines().last().unwrap_or_default()
                ));
            }
        }
    }
    section("Pods", &pods);

    let routine = ["Scheduled", "Pulled", "Created", "Started"].map(|reason| format!("Normal {reason} Pod/"));
    let mut events = api.events();
    events.retain(|event| !routine.iter().any(|start| event.starts_with(start)));
    section("Events", &events);

    for pod in Install::coordinators() {
        let log = pod.log(text(&pod["spec"]["containers"][0]["name"]));
        let lines = log.lines().filter(|line| line.contains(&api.namespace) || line.contains("panicked"));
        section(&format!("Log of {pod:?}"), &lines.map(String::from).collect::<Vec<_>>());
    }
}
