//! Every key, flag, chart value, metric and alert has its entry in the manual.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use drainwell_core::Policy;
use drainwell_protocol::settings::{ContainerPort, PodNetwork, Settings};
use drainwell_protocol::{duration, keys};
use serde_json::Value;

use crate::repository::{COORDINATOR, documents, files, items, read, root, run};

fn words(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
        .map(|word| word.trim_end_matches('.'))
        .collect()
}

/// The code in the first cell of each table row. A name that is only mentioned in passing is not explained.
fn row_names(page: &str) -> BTreeSet<&str> {
    let cells = page.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).filter_map(|code| code.split(' ').next()).collect()
}

#[track_caller]
fn assert_documented(pages: &str, least: usize, names: impl IntoIterator<Item = impl AsRef<str>>) {
    let names: Vec<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    assert!(names.len() >= least, "found only {names:?}");
    let rows = row_names(pages);
    let missing: Vec<_> = names.iter().filter(|name| !rows.contains(name.as_str())).collect();
    assert!(missing.is_empty(), "the manual has no table row for {missing:?}");
}

fn manual() -> String {
    files("docs", "md").iter().map(read).collect()
}

#[test]
fn the_tables_of_keys_have_not_drifted() {
    let reference = read("docs/reference.md");
    assert!(run("bash", &["deploy/key-tables"]).unwrap() == reference, "run deploy/generate");
    let keys = [keys::POLICY, keys::SIDECAR, keys::REQUESTS, keys::WRITTEN].concat();
    assert_documented(&reference, 40, keys.iter().map(|key| key.trim_start_matches(keys::PREFIX)));
}

#[test]
fn the_defaults_in_the_tables_of_keys_are_those_of_the_code() {
    let least = BTreeMap::from([(keys::ON_PREPARE.to_owned(), "POST :8080/stop".to_owned())]);
    let settings = Settings::from_annotations(&least, &[], PodNetwork::default()).unwrap();
    let policy = Policy::default();
    let reference = read("docs/reference.md");
    // The first piece of code in the second cell of the key's row.
    let documented = |key: &str| {
        let start = format!("| `{}` | `", key.trim_start_matches(keys::PREFIX));
        reference.lines().find_map(|line| line.strip_prefix(&start)?.split('`').next()).expect(key)
    };
    for (key, default) in [
        (keys::GROUP_GAP, policy.group_gap),
        (keys::RETRY_WINDOW, policy.retry_window),
        (keys::DELETE_GRACE, drainwell_core::config::DEFAULT_DELETE_GRACE),
        (keys::SHED_PERIOD, settings.shed_period),
        (keys::WRITE_GRACE, settings.in_flight.cut_after().unwrap()),
    ] {
        assert_eq!(documented(key), duration::format(default), "{key}");
    }
    assert_eq!(documented(keys::GROUP_ORDER), policy.group_order.to_string());
    assert_eq!(documented(keys::MIN_OPEN), policy.min_open().to_string());
    assert_eq!(documented(keys::CONNECTIONS).parse(), Ok(settings.in_flight.connections));
    assert_eq!(documented(keys::LATE_WRITES).parse(), Ok(settings.in_flight.late_writes));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    fn anchor(heading: &str) -> String {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    }
    let mut broken = Vec::new();
    for page in files("docs", "md").into_iter().chain(["README.md", "CHANGELOG.md"].map(|page| root().join(page))) {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (path, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.parent().unwrap().join(path) };
            let has_heading = || read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            let leads_somewhere = target.exists() && (heading.is_empty() || has_heading());
            if !leads_somewhere {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_flag_is_in_the_manual() {
    let sidecar = Path::new(COORDINATOR).with_file_name("drainwell-sidecar");
    let help = [
        run(COORDINATOR, &["--help"]),
        run(COORDINATOR, &["check", "--help"]),
        run(COORDINATOR, &["install-check", "--help"]),
        run(COORDINATOR, &["upgrade-check", "--help"]),
        run(COORDINATOR, &["uninstall-check", "--help"]),
        run(&sidecar.to_string_lossy(), &["--help"]),
    ];
    let help = help.map(Result::unwrap).concat();
    let flags =
        words(&help).into_iter().filter(|word| word.starts_with("--") && !["--help", "--version"].contains(word));
    assert_documented(&manual(), 20, flags);
}

#[test]
fn every_chart_value_is_in_the_install_page() {
    fn leaves(schema: &Value, path: &str) -> Vec<String> {
        let Some(properties) = schema["properties"].as_object() else { return vec![path[1..].to_owned()] };
        properties.iter().flat_map(|(name, schema)| leaves(schema, &format!("{path}.{name}"))).collect()
    }
    let mut schema: Value = serde_json::from_str(&read("deploy/chart/values.schema.json")).unwrap();
    for monitor in ["serviceMonitor", "podMonitor"] {
        schema["properties"][monitor] = schema["definitions"]["monitor"].clone();
    }
    assert_documented(&read("docs/install.md"), 30, leaves(&schema, ""));
}

#[test]
fn every_metric_of_the_coordinator_is_in_the_metrics_page() {
    // The cluster test compares the page with what both programs really export.
    let source: String = files("coordinator/src", "rs").iter().map(read).collect();
    let literals = source.split('"').filter(|text| text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'));
    let names = literals.filter(|text| text.starts_with("drainwell_") && !text.ends_with('_'));
    assert_documented(&read("docs/metrics.md"), 15, names);
}

#[test]
fn every_alert_passes_its_unit_test_and_has_a_runbook_entry() {
    run("promtool", &["check", "rules", "deploy/alerts/rules.yaml"]).unwrap();
    run("promtool", &["test", "rules", "deploy/alerts/rules.test.yaml"]).unwrap();
    let (runbook, tests) = (read("docs/runbook.md"), read("deploy/alerts/rules.test.yaml"));
    let rules = documents(&read("deploy/alerts/rules.yaml")).remove(0);
    let alerts: Vec<_> = items(&rules["groups"]).iter().flat_map(|group| items(&group["rules"])).collect();
    assert!(alerts.len() >= 5);
    for alert in alerts {
        let name = alert["alert"].as_str().unwrap();
        assert!(runbook.contains(&format!("\n## {name}\n")), "the runbook lacks {name}");
        assert!(words(&tests).contains(name), "{name} has no test");
        assert_eq!(alert["annotations"]["runbook"], format!("docs/runbook.md#{}", name.to_lowercase()));
    }
}

#[test]
fn every_description_of_an_application_is_accepted() {
    let page = read("docs/application.md");
    let examples: Vec<_> = page.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(examples.len() >= 4);
    let ports = [("http", 8080), ("game", 7777)].map(|(name, port)| ContainerPort { name: Some(name.into()), port });
    for example in examples {
        let annotations: BTreeMap<String, String> = serde_saphyr::from_str(example).unwrap();
        let known = [keys::POLICY, keys::SIDECAR].concat();
        assert!(annotations.keys().all(|key| known.contains(&key.as_str())), "{example}");
        assert_eq!(Settings::from_annotations(&annotations, &ports, PodNetwork::default()).err(), None, "{example}");
    }
}

/// A list counts as one value.
fn count_values(values: &Value) -> usize {
    let count = |(key, child): (&String, &Value)| match key.as_str() {
        keys::ENABLED | keys::PRESET => 0,
        _ => count_values(child),
    };
    values.as_object().map_or(1, |map| map.iter().map(count).sum())
}

#[test]
fn the_table_of_charts_gives_each_presets_chart_and_its_number_of_values() {
    let page = read("docs/presets.md");
    for preset in drainwell_protocol::presets::Preset::all() {
        let Some(chart) = &preset.chart else { continue };
        let count = count_values(&documents(&chart.values)[0]);
        let (name, cells) = (format!("`{}`", preset.name), format!("| `{}` {} | {count}", chart.name, chart.version));
        let has_it =
            |row: &str| row.contains(&name) && [" |", ": "].iter().any(|end| row.contains(&(cells.clone() + end)));
        assert!(page.lines().any(has_it), "docs/presets.md has no row for {name} with {cells}");
    }
}
