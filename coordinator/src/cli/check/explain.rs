//! Says in plain words what a valid workload will do on a scale-down.

use std::time::Duration;

use drainwell_core::config::DirectScale;
use drainwell_core::{Cause, Kind, Policy, Size, WorkloadConfig};
use drainwell_protocol::deletion::OnDeletion;
use drainwell_protocol::duration::format;
use drainwell_protocol::hooks::{Entries, Entry, HookSettings};
use drainwell_protocol::keys;
use drainwell_protocol::settings::{Gated, Settings};

/// `drain` is the name of the workload's Drain.
pub fn explain(kind: Kind, drain: &str, config: &WorkloadConfig) -> Vec<String> {
    let policy = &config.policy;
    if policy.grafana.no_downscale {
        return vec!["It cannot be scaled down: it has the label grafana.com/no-downscale.".to_owned()];
    }
    let who = match kind {
        Kind::StatefulSet => "The highest ordinals leave",
        Kind::Deployment | Kind::Rollout => "Drainwell picks the pods that leave",
        Kind::Other => return eviction_only(config),
    };
    let pace = policy.max_draining.map_or("all at once".to_owned(), |most| format!("at most {most} at a time"));
    let mut lines = vec![size(policy, drain), format!("{who}, {pace}. Each one:")];
    let steps = steps(config, Cause::ScaleDown);
    lines.extend(steps.iter().enumerate().map(|(index, step)| format!("  {}. {step}", index + 1)));
    if policy.drains(Cause::ScaleDown) {
        lines.push(cancel(config.settings.as_ref().map(|settings| &settings.hooks)));
    }
    if let Some(hooks) = config.settings.as_ref().map(|settings| &settings.hooks).filter(|h| !h.on_start.is_empty()) {
        lines.push(format!("Each new pod that is to stay {}.", in_order(&hooks.on_start)));
    }
    if let Some(after) = policy.force_after {
        lines.push(format!("A pod that has been wanted gone for {} is removed even if undrained.", format(after)));
    }
    if let Some(group) = &policy.group {
        let gap = format(policy.group_gap);
        lines.push(format!("Zones of the group {group} remove pods in turn, at least {gap} apart."));
        if policy.group_order > 0 {
            lines.push(format!("Those with a group-order below {} shrink first.", policy.group_order));
        }
    }
    let verb = |cause| if policy.drains(cause) { "are" } else { "are not" };
    lines.push(format!("Updates {} drained; evictions {} drained.", verb(Cause::Update), verb(Cause::Eviction)));
    lines.extend(deletion(config));
    lines.iter().flat_map(|line| line.lines()).map(str::to_owned).collect()
}

fn deletion(config: &WorkloadConfig) -> Vec<String> {
    let (Some(settings), Some(spec)) = (&config.settings, config.next_deletion_spec()) else { return Vec::new() };
    let (grace, delay) = (spec.grace, config.policy.delay);
    if !spec.is_on() {
        return vec![format!("A pod that is deleted outright is not drained: {} is 0s.", keys::DELETE_GRACE)];
    }
    let shed = if settings.ports.is_empty() { Duration::ZERO } else { settings.shed_period };
    let mut lines =
        vec![format!("A pod that is deleted outright drains for up to {}, added to its grace period.", format(grace))];
    if spec.when != OnDeletion::Always {
        lines.push("  It does not if it is only being replaced, for a cause that is not drained.".to_owned());
    }
    if !delay.is_zero() && shed + delay >= grace {
        let how = if settings.hooks.drained_when.is_empty() { "cut short" } else { "skipped" };
        lines.push(format!(
            "  The {} delay does not fit, so it is {how} and the pod counts as out of time.",
            format(delay)
        ));
    }
    lines.push(
        "  If the remover gives less grace than the pod asks for, the application keeps its own, and the drain has what \
         is left."
            .to_owned(),
    );
    lines
}

fn eviction_only(config: &WorkloadConfig) -> Vec<String> {
    let pace = config.policy.max_draining.unwrap_or(1);
    let mut lines = vec![format!("An eviction is refused until its pod is drained, {pace} at a time. Each one:")];
    let steps = steps(config, Cause::Eviction);
    lines.extend(steps.iter().enumerate().map(|(index, step)| format!("  {}. {step}", index + 1)));
    lines.push("Its owner's deletions and updates are not held.".to_owned());
    lines.extend(deletion(config));
    lines.iter().flat_map(|line| line.lines()).map(str::to_owned).collect()
}

fn cancel(hooks: Option<&HookSettings>) -> String {
    match hooks {
        Some(hooks) if hooks.replace_on_cancel => {
            "If the size is raised again meanwhile, the pod finishes its drain and is replaced.".to_owned()
        }
        Some(hooks) if !hooks.on_cancel.is_empty() => {
            format!("Until then, raising the size again reopens the same pod, after it {}.", in_order(&hooks.on_cancel))
        }
        Some(_) | None => "Until then, raising the size again reopens the same pod.".to_owned(),
    }
}

fn in_order(hook: &Entries) -> String {
    hook.iter().map(Entry::describe_hook).collect::<Vec<_>>().join(", then ")
}

fn size(policy: &Policy, drain: &str) -> String {
    let source = match &policy.size {
        Size::Hold | Size::Unreadable if policy.direct_scale == Some(DirectScale::Refuse) => {
            return "Lowering spec.replicas is refused until the pods that it removes have been drained.".to_owned();
        }
        Size::Hold | Size::Unreadable => {
            return "Hold mode: lower spec.replicas as usual; deleting each surplus pod waits for its drain."
                .to_owned();
        }
        Size::Fixed(replicas) => format!("is {replicas}, from {}", keys::REPLICAS),
        Size::OwnDrain => format!("follows the Drain {drain}, which an autoscaler can target"),
        Size::From(source) => format!("follows {}/{}", source.kind, source.name),
        Size::Leader { name, .. } => format!("follows the StatefulSet {name}"),
    };
    format!("Its declared size {source}. When that falls, pods drain first and spec.replicas is lowered after.")
}

fn steps(config: &WorkloadConfig, cause: Cause) -> Vec<String> {
    let WorkloadConfig { policy, settings, .. } = config;
    if !policy.drains(cause) {
        return vec![format!("is deleted at once: {}s are not drained", cause.as_str())];
    }
    let call = |url: &drainwell_core::compat::endpoints::Url| format!("is sent POST :{}{}", url.port, url.path);
    let mut steps: Vec<_> = policy.grafana.delayed.iter().filter(|_| policy.grafana.direct).map(call).collect();
    let mut wait = format!("is kept for {}", format(policy.delay));
    let mut last: Vec<_> = policy.grafana.marker.iter().map(call).collect();
    if let Some(settings) = settings {
        let hooks = &settings.hooks;
        steps.extend((!hooks.on_close.is_empty()).then(|| in_order(&hooks.on_close)));
        steps.extend((!settings.ports.is_empty()).then(|| gate(settings)));
        if settings.ports.is_empty() && hooks.on_prepare.is_empty() {
            steps.push("goes on taking work: nothing stops its intake".to_owned());
        }
        steps.extend((!hooks.on_prepare.is_empty()).then(|| in_order(&hooks.on_prepare)));
        let conditions: Vec<_> = hooks.drained_when.iter().map(Entry::describe_condition).collect();
        match &conditions[..] {
            [] => {}
            [only] => wait = format!("{wait}, and then until {only}"),
            several => {
                wait = format!("{wait}, and then until all of these are so:\n     - {}", several.join("\n     - "));
            }
        }
        last.extend((!hooks.on_seal.is_empty()).then(|| in_order(&hooks.on_seal)));
    }
    steps.into_iter().chain([wait]).chain(last).chain(["is deleted".to_owned()]).collect()
}

fn gate(settings: &Settings) -> String {
    let port = |gated: &Gated| match &gated.name {
        Some(name) => format!("{name} ({})", gated.target),
        None if settings.redirects() => gated.target.to_string(),
        None => format!("{} (forwarded to {})", gated.listen, gated.target),
    };
    let writes = if settings.routes.is_default() {
        "every request but GET, HEAD and OPTIONS".to_owned()
    } else {
        settings.routes.to_string()
    };
    let refused = [(false, writes.as_str()), (true, "every connection")].into_iter().filter_map(|(tcp, what)| {
        let ports: Vec<_> = settings.ports.iter().filter(|gated| gated.tcp == tcp).map(port).collect();
        (!ports.is_empty()).then(|| format!("{what} on port {}", ports.join(", ")))
    });
    let refused = refused.collect::<Vec<_>>().join(", and ");
    format!("moves its clients away for {}, then refuses {refused}", format(settings.shed_period))
}
