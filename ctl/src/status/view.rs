//! Drains as tables for people, and as JSON for programs.

use console::{Style, Term};
use drainwell_coordinator::drain::Leaving;
use drainwell_core::Phase;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Commands;
use crate::drains::{self, Drain};
use crate::terminal::{Look, safe, seconds, table};

/// The blocked pods of a workload are mostly blocked alike, so only the first few get their commands.
const PODS_ADVISED: usize = 3;
/// The coordinator ends a pod's message with this and the present value of its check.
const CHECK_MARK: &str = "; drained-when: ";

pub struct View<'a> {
    /// The namespace; `None` for all, which adds a column.
    pub scope: Option<&'a str>,
    /// The flags that chose the cluster.
    pub selection: &'a str,
    pub look: Look,
}

impl View<'_> {
    pub fn nothing(&self) -> String {
        match self.scope {
            Some(namespace) => format!("Drainwell manages no workload in the namespace {namespace}."),
            None => "Drainwell manages no workload.".to_owned(),
        }
    }

    /// The workloads, their leaving pods, and what needs a person. All of it is safe to print.
    pub fn text(&self, drains: &[Drain], now: Timestamp) -> String {
        // A terminal may be resized during a watch.
        let size = Term::stdout().size_checked().filter(|_| self.look == Look::Rich);
        self.text_within(size.map_or(usize::MAX, |(_, columns)| columns.into()), drains, now)
    }

    fn text_within(&self, width: usize, drains: &[Drain], now: Timestamp) -> String {
        let mut workloads = vec![self.heading(&["WORKLOAD", "PHASE", "PODS", "WANTED"])];
        workloads.extend(drains.iter().map(|drain| self.workload_row(drain)));
        let mut pods = vec![self.heading(&["POD", "CAUSE", "STATE", "WAITING FOR", "LEFT", "DETAIL"])];
        for drain in drains {
            pods.extend(drain.status.leaving.iter().map(|entry| self.pod_row(drain, entry, now)));
        }
        let mut parts = vec![table(&workloads)];
        parts.extend((pods.len() > 1).then(|| fitted(pods, width)));
        parts.extend(drains.iter().map(|drain| self.notes(drain, now)).filter(|notes| !notes.is_empty()));
        parts.join("\n")
    }

    pub fn json(&self, drains: &[Drain], now: Timestamp) -> Value {
        json!({"items": drains.iter().map(|drain| self.item(drain, now)).collect::<Vec<_>>()})
    }

    pub fn item(&self, drain: &Drain, now: Timestamp) -> Value {
        let (status, commands) = (&drain.status, Commands::new(drain, self.selection));
        let pod = |entry: &Leaving| {
            let mut pod = json!(entry);
            let left = drains::delay(entry, now).map(|(done, whole)| whole.saturating_sub(done));
            pod["secondsLeft"] = json!(left.map(|left| left.as_millis().div_ceil(1000)));
            pod["advice"] = json!(commands.for_pod(entry));
            pod
        };
        json!({
            "namespace": drain.namespace,
            "workload": drain.workload(),
            "drain": drain.name,
            "cancelled": drain.spec.cancelled || drain.shows_cancel(),
            "phase": status.phase,
            "reason": status.reason,
            "unledSince": drain.unled_since.map(|time| time.to_string()),
            "withoutSidecar": status.without_sidecar,
            "wanted": status.wanted,
            "current": status.current,
            "nextRemoval": status.next_removal,
            "leaving": status.leaving.iter().map(pod).collect::<Vec<_>>(),
            "warnings": warnings(drain).collect::<Vec<_>>(),
        })
    }

    fn heading(&self, titles: &[&str]) -> Vec<String> {
        let titles = self.scope.is_none().then_some(&"NAMESPACE").into_iter().chain(titles);
        titles.map(|title| self.look.paint(title, &Style::new().bold())).collect()
    }

    fn row(&self, drain: &Drain, cells: Vec<String>) -> Vec<String> {
        self.scope.is_none().then(|| safe(&drain.namespace)).into_iter().chain(cells).collect()
    }

    fn workload_row(&self, drain: &Drain) -> Vec<String> {
        let (status, name) = (&drain.status, safe(&drain.workload()));
        if status.phase.is_empty() || drain.unled_since.is_some() {
            return self.row(drain, vec![name, "Unknown".to_owned(), "-".to_owned(), "-".to_owned()]);
        }
        let style = match Phase::parse(&status.phase) {
            Some(Phase::Idle) => Style::new().green(),
            Some(Phase::Draining) => Style::new().cyan(),
            Some(Phase::Cancelled) => Style::new().yellow(),
            Some(Phase::Blocked | Phase::Invalid) => Style::new().red(),
            None => Style::new(),
        };
        let phase = self.look.paint(&status.phase, &style);
        self.row(drain, vec![name, phase, status.current.to_string(), status.wanted.to_string()])
    }

    fn pod_row(&self, drain: &Drain, entry: &Leaving, now: Timestamp) -> Vec<String> {
        let is_blocked = !Commands::new(drain, self.selection).for_pod(entry).is_empty();
        let style = if is_blocked { Style::new().red() } else { Style::new() };
        let left = match drains::delay(entry, now) {
            Some((done, whole)) => {
                let (bar, left) = (self.look.bar(done, whole), seconds(whole.saturating_sub(done)));
                if bar.is_empty() { left } else { format!("{bar} {left}") }
            }
            None => "-".to_owned(),
        };
        // While the delay runs, the other columns say all but the check's value.
        let detail = match entry.message.split_once(CHECK_MARK) {
            Some((_, check)) if entry.waiting_for == "delay" => format!("check: {check}"),
            Some(_) | None => entry.message.clone(),
        };
        let cells = vec![
            safe(&entry.pod),
            safe(entry.cause.as_deref().unwrap_or("-")),
            safe(&entry.state),
            self.look.paint(&entry.waiting_for, &style),
            left,
            safe(&detail),
        ];
        self.row(drain, cells)
    }

    /// What the tables leave unsaid about one workload, and what to do about it.
    fn notes(&self, drain: &Drain, now: Timestamp) -> String {
        let (status, commands) = (&drain.status, Commands::new(drain, self.selection));
        let place = if self.scope.is_none() { format!(" in {}", drain.namespace) } else { String::new() };
        let about = format!("{}{place}", drain.workload());
        let is_about_a_pod =
            |entry: &Leaving| status.reason.strip_prefix(&entry.pod).is_some_and(|it| it.starts_with(' '));
        let mut lines = Vec::new();
        if status.phase.is_empty() {
            lines.push(format!("{about} has no status yet. If that lasts, see whether the coordinator is running."));
        } else if let Some(since) = drain.unled_since {
            let age = if since == Timestamp::UNIX_EPOCH {
                "some time".to_owned()
            } else {
                seconds(now.duration_since(since).unsigned_abs())
            };
            let (phase, pods) = (&status.phase, status.current);
            lines.push(format!(
                "{about}: no coordinator leads, so nothing drains. {age} ago it was {phase}, with {pods} pods."
            ));
            lines.push(format!("  To see why: kubectl get pods -n {}{}", status.coordinator, self.selection));
            return lines.iter().map(|line| safe(line) + "\n").collect();
        } else if drain.is(Phase::Invalid) {
            lines.push(format!("{about} is invalid until this is mended: {}", status.reason));
            lines.push(format!("  To see every problem: {}", commands.check()));
        } else if !drain.is(Phase::Cancelled) && !status.reason.is_empty() && !status.leaving.iter().any(is_about_a_pod)
        {
            lines.push(format!("{about}: {}", status.reason));
        }
        if drain.shows_cancel() {
            let other_zone = status.cancelled_by.as_ref().filter(|name| **name != drain.name);
            let how = other_zone.map(|name| format!(", with the rest of its group, by the Drain {name}"));
            lines.push(format!("{about} is cancelled{}.", how.unwrap_or_default()));
            lines.push(format!("  To go on: {}", commands.resume()));
        }
        if status.without_sidecar > 0 {
            lines.push(format!("{about} has no sidecar in {} of its {} pods.", status.without_sidecar, status.current));
        }
        let advised = status.leaving.iter().map(|entry| (entry, commands.for_pod(entry)));
        for (entry, advice) in advised.filter(|(_, advice)| !advice.is_empty()).take(PODS_ADVISED) {
            lines.push(format!("{} is blocked.", entry.pod));
            lines.extend(advice.iter().map(|advice| format!("  To {}: {}", advice.to, advice.run)));
        }
        lines.extend(warnings(drain).map(|warning| format!("Warning for {about}: {warning}")));
        lines.iter().map(|line| safe(line) + "\n").collect()
    }
}

/// The table of pods. If it is too wide, each pod's detail goes on a line of its own.
fn fitted(mut rows: Vec<Vec<String>>, width: usize) -> String {
    let whole = table(&rows);
    if whole.lines().all(|line| console::measure_text_width(line) <= width) {
        return whole;
    }
    let details: Vec<_> = rows.iter_mut().filter_map(Vec::pop).collect();
    let narrow = table(&rows);
    let mut lines = narrow.lines().zip(details);
    let heading = lines.next().map(|(heading, _)| format!("{heading}\n"));
    heading.into_iter().chain(lines.map(|(line, detail)| format!("{line}\n  {detail}\n"))).collect()
}

/// Every condition but `Valid` is bad news when it is true.
fn warnings(drain: &Drain) -> impl Iterator<Item = &str> {
    let raised = drain.status.conditions.iter().filter(|it| it.r#type != "Valid" && it.status == "True");
    raised.map(|condition| condition.message.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: View = View { scope: Some("logs"), selection: "", look: Look::Plain };

    fn now() -> Timestamp {
        "2026-03-02T10:00:03Z".parse().unwrap()
    }

    fn drain(phase: &str, reason: &str, pod: &Value) -> Drain {
        let mut entry = json!({
            "pod": "ingester-4", "cause": "scale-down", "state": "draining", "waitingFor": "delay",
            "message": "waits out its 10m delay; drained-when: queue_size is 12",
            "preparedAt": "2026-03-02T10:00:00Z", "dueAt": "2026-03-02T10:10:00Z",
        });
        entry.as_object_mut().unwrap().extend(pod.as_object().unwrap().clone());
        let status = json!({"phase": phase, "reason": reason, "wanted": 4, "current": 5, "leaving": [entry]});
        Drain::read(&json!({"metadata": {"namespace": "logs", "name": "statefulset-ingester"}, "status": status}))
            .unwrap()
    }

    #[test]
    fn a_draining_pod_shows_its_time_left_and_its_checks_value() {
        let drains = [drain("Draining", "ingester-4 waits out its 10m delay", &json!({}))];
        let expected = "\
WORKLOAD               PHASE      PODS   WANTED
statefulset/ingester   Draining   5      4

POD          CAUSE        STATE      WAITING FOR   LEFT    DETAIL
ingester-4   scale-down   draining   delay         9m57s   check: queue_size is 12
";
        assert_eq!(PLAIN.text(&drains, now()), expected);
        assert_eq!(PLAIN.json(&drains, now())["items"][0]["leaving"][0]["secondsLeft"], 597);
    }

    #[test]
    fn on_a_narrow_terminal_the_detail_goes_below_its_pod() {
        let text = PLAIN.text_within(70, &[drain("Draining", "", &json!({}))], now());
        let end = "LEFT\ningester-4   scale-down   draining   delay         9m57s\n  check: queue_size is 12\n";
        assert!(text.ends_with(end), "{text}");
    }

    #[test]
    fn the_time_left_stays_within_the_delay_whatever_the_clocks_say() {
        let drains = [drain("Draining", "", &json!({}))];
        let left =
            |now: &str| PLAIN.json(&drains, now.parse().unwrap())["items"][0]["leaving"][0]["secondsLeft"].take();
        assert_eq!([left("2026-03-02T09:00:00Z"), left("2026-03-02T11:00:00Z")], [600, 0]);
    }

    #[test]
    fn a_blocked_pod_comes_with_the_command_that_frees_it() {
        let drains = [drain("Blocked", "ingester-4 is unreachable", &json!({"waitingFor": "unreachable"}))];
        let text = View { selection: " --context prod", ..PLAIN }.text(&drains, now());
        assert!(text.contains("kubectl drainwell force ingester-4 -n logs --context prod --reason TEXT"), "{text}");
    }

    #[test]
    fn a_pod_that_is_being_reopened_is_not_to_be_forced() {
        let pod = json!({"waitingFor": "unreachable", "cause": null, "state": "reopening"});
        assert!(!PLAIN.text(&[drain("Blocked", "", &pod)], now()).contains("force"));
    }

    #[test]
    fn a_reason_that_is_about_no_pod_is_shown() {
        let text = PLAIN.text(&[drain("Blocked", "the step scale keeps failing: quota", &json!({}))], now());
        assert!(text.ends_with("statefulset/ingester: the step scale keeps failing: quota\n"), "{text}");
    }

    #[test]
    fn no_field_can_drive_the_terminal_or_add_a_line() {
        let lines = |text: &str| {
            let pod = json!({"pod": text, "cause": text, "state": text, "waitingFor": "hook", "message": text});
            let shown = PLAIN.text(&[drain(text, &format!("x{text}"), &pod)], now());
            assert!(shown.chars().all(|c| c == '\n' || !c.is_control()), "{shown:?}");
            shown.lines().count()
        };
        assert_eq!(lines("a\u{1b}[1A\r\nb\t\u{9b}2J"), lines("a"));
    }
}
