//! The policy keys: how long, how many, for which causes and in which group.

use std::time::Duration;

use drainwell_protocol::keys;

use super::value::{self, Parsed};
use super::{Claims, Description, Strategy};
use crate::compat::CompatPolicy;
use crate::words::words;
use crate::zone_budget::{MaxUnavailable, ZoneBudget};
use crate::{Cause, Problem};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub delay: Duration,
    pub size: Size,
    pub direct_scale: Option<DirectScale>,
    pub drain_on: Vec<Cause>,
    pub max_draining: Option<u32>,
    /// `None` is the default, which [`Policy::min_open`] gives.
    pub min_open: Option<u32>,
    pub force_after: Option<Duration>,
    pub group: Option<String>,
    pub group_gap: Duration,
    pub group_order: u32,
    pub zone_budget: Option<ZoneBudget>,
    /// `max-unavailable`, where the workload's controller leaves its updates to whoever deletes its pods.
    pub update_limit: Option<MaxUnavailable>,
    pub retry_window: Duration,
    /// An update removes every pod before it starts a new one.
    pub recreates: bool,
    /// What only rollout-operator's keys can say. Only [`crate::compat`] looks inside.
    pub grafana: CompatPolicy,
}

/// Where the wanted size comes from.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Size {
    /// `spec.replicas`, whoever writes it.
    #[default]
    Hold,
    Fixed(u32),
    /// The workload's own Drain.
    OwnDrain,
    From(Source),
    /// Another StatefulSet of the group, once that one has shrunk.
    Leader {
        name: String,
        when_ready: bool,
    },
    /// A size is declared, but the key is bad.
    Unreadable,
}

impl Size {
    pub fn source(&self) -> Option<&Source> {
        if let Self::From(source) = self { Some(source) } else { None }
    }
}

/// A resource with `/scale` in the workload's namespace. All parts are in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    /// The key that names it.
    pub key: &'static str,
    pub kind: String,
    pub group: Option<String>,
    pub name: String,
}

impl Source {
    pub fn is_drain(&self) -> bool {
        matches!(self.kind.as_str(), "drain" | "drains")
            && self.group.as_deref().is_none_or(|group| group == "drainwell.dev")
    }
}

words! {
    DirectScale { Allow = "allow", Refuse = "refuse" }
}

impl Policy {
    pub fn drains(&self, cause: Cause) -> bool {
        self.drain_on.contains(&cause)
    }

    /// How many serving pods an update or an eviction must leave, where other pods could take the writes.
    pub fn min_open(&self) -> u32 {
        self.min_open.unwrap_or(1)
    }

    pub(super) fn read(description: &Description, problems: &mut Vec<Problem>) -> Self {
        let Description { workload, template, .. } = description;
        let text = |key: &str| workload.annotations.get(key).or_else(|| template.annotations.get(key));
        let mut duration = |key: &str| value::read(key, text(key), value::duration, problems);
        let (delay, force_after) = (duration(keys::DELAY), duration(keys::FORCE_AFTER));
        let (group_gap, retry_window) = (duration(keys::GROUP_GAP), duration(keys::RETRY_WINDOW));
        let default_causes =
            if description.claims == Claims::None { Cause::ALL.to_vec() } else { vec![Cause::ScaleDown] };
        let max_unavailable =
            value::read(keys::MAX_UNAVAILABLE, text(keys::MAX_UNAVAILABLE), MaxUnavailable::parse, problems);
        Self {
            delay: delay.unwrap_or_default(),
            size: size(workload.annotations.get(keys::REPLICAS), text(keys::REPLICAS_FROM), problems),
            direct_scale: value::read(keys::DIRECT_SCALE, text(keys::DIRECT_SCALE), direct_scale, problems),
            drain_on: value::read(keys::DRAIN_ON, text(keys::DRAIN_ON), value::causes, problems)
                .unwrap_or(default_causes),
            max_draining: value::read(keys::MAX_DRAINING, text(keys::MAX_DRAINING), value::positive, problems),
            min_open: value::read(keys::MIN_OPEN, text(keys::MIN_OPEN), value::count, problems),
            force_after,
            group: value::read(keys::GROUP, text(keys::GROUP), value::name, problems),
            group_gap: group_gap.unwrap_or_default(),
            group_order: value::read(keys::GROUP_ORDER, text(keys::GROUP_ORDER), value::count, problems).unwrap_or(0),
            zone_budget: max_unavailable.map(ZoneBudget::new),
            update_limit: max_unavailable.filter(|_| description.strategy == Strategy::OnDelete),
            retry_window: retry_window.unwrap_or_default(),
            recreates: description.strategy == Strategy::Recreate,
            grafana: CompatPolicy::default(),
        }
    }
}

fn size(fixed: Option<&String>, from: Option<&String>, problems: &mut Vec<Problem>) -> Size {
    let size = match (fixed, from) {
        (None, None) => Some(Size::Hold),
        (Some(_), None) => value::read(keys::REPLICAS, fixed, value::count, problems).map(Size::Fixed),
        (None, Some(_)) => value::read(keys::REPLICAS_FROM, from, source, problems),
        (Some(_), Some(_)) => {
            let message = format!("cannot be combined with {}; remove one of them", keys::REPLICAS);
            problems.push(Problem { key: keys::REPLICAS_FROM.to_owned(), message });
            None
        }
    };
    size.unwrap_or(Size::Unreadable)
}

fn source(text: &str) -> Parsed<Size> {
    if text.eq_ignore_ascii_case("drain") {
        return Ok(Size::OwnDrain);
    }
    let parts = || {
        let (kind, name) = text.split_once('/')?;
        let (kind, name) = (value::name(kind.trim()).ok()?, value::name(name.trim()).ok()?);
        let (kind, group) = kind.split_once('.').map_or((kind.as_str(), None), |(kind, group)| (kind, Some(group)));
        Some(Source { key: keys::REPLICAS_FROM, kind: kind.to_owned(), group: group.map(str::to_owned), name })
    };
    parts().map(Size::From).ok_or_else(|| value::expected(text, "\"drain\" or Kind[.group]/name"))
}

fn direct_scale(text: &str) -> Parsed<DirectScale> {
    DirectScale::parse(text).ok_or_else(|| value::expected(text, "allow or refuse"))
}
