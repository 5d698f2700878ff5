//! What a seed fixes for a whole schedule: the workloads, and which kinds of fault occur.

use fastrand::Rng;

use crate::api::Kind;
use crate::world::pick;

/// The `terminationGracePeriodSeconds` of every template.
pub const OWN_GRACE_MS: u64 = 6000;
const DEFAULT_DELETE_GRACE_MS: u64 = 30_000;
pub const FLUSH_ON_SIGTERM_MS: u64 = 3000;

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub shape: Shape,
    pub keys: Keys,
    /// The workloads run without Drainwell at first, and then opt in.
    pub adopts: bool,
    pub mode: Mode,
    /// How many workloads there are. Several form a group.
    pub zones: usize,
    pub policy: Policy,
    pub pod: PodSpec,
    /// The `maxUnavailable` of a PodDisruptionBudget over all zones.
    pub budget: Option<usize>,
    pub coordinators: usize,
    pub odds: Odds,
    /// For how long people act and faults strike.
    pub turmoil_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    StatefulSet {
        ordered: bool,
        volumes: Volumes,
        on_delete: bool,
    },
    Deployment {
        max_surge: usize,
        max_unavailable: usize,
    },
    /// A Deployment whose update removes every pod before it makes one.
    Recreate,
    Rollout(Strategy),
    /// Any other owner: it deletes its pods as it likes, and they carry their own policy.
    DaemonSet,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Volumes {
    None,
    Retained,
    /// `whenScaled: Delete`.
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    BasicCanary,
    RoutedCanary,
    BlueGreen,
}

/// Whose labels and annotations the workloads have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keys {
    Drainwell,
    /// Drainwell's, in a `rollout-group`.
    Both,
    /// The pods have no sidecar, and are called at their own endpoints.
    RolloutOperator,
}

/// How the size is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Hold,
    Annotation,
    OwnDrain,
    /// Each zone follows the `/scale` of a ReplicaTemplate.
    Mirror,
    /// The first zone is in hold mode, and the others follow it.
    FollowLeader,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub delay_ms: u64,
    pub drains_updates: bool,
    pub drains_evictions: bool,
    pub max_draining: Option<usize>,
    pub min_open: Option<usize>,
    pub max_unavailable: Option<usize>,
    pub force_after_ms: Option<u64>,
    pub group_gap_ms: u64,
    pub refuses_direct_scale: bool,
}

#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct PodSpec {
    /// Whether the sidecar gates a port. If not, only hooks stop the writes.
    pub gated: bool,
    pub shed_ms: u64,
    /// The number of calls in `on-prepare`, and in `on-cancel`.
    pub hooks: usize,
    pub on_seal: bool,
    pub check: bool,
    /// `None` leaves it to the default.
    pub delete_grace_ms: Option<u64>,
    pub layout: Layout,
    /// The application's own `preStop`.
    pub own_hook: OwnHook,
    /// On SIGTERM it shuts its intake and empties its queue, in [`FLUSH_ON_SIGTERM_MS`].
    pub flushes_on_sigterm: bool,
    /// It keeps its queue in an `emptyDir`, unless it has a claim.
    pub has_empty_dir: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnHook {
    None,
    Sleep,
    Http,
    Exec,
}

impl OwnHook {
    pub fn takes_ms(self) -> u64 {
        match self {
            Self::None => 0,
            Self::Sleep => 2000,
            Self::Http | Self::Exec => 500,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    ApplicationAlone,
    /// The application's queue drains through the helper.
    WithHelper,
    /// The helper is the only ordinary container.
    ApplicationIsNativeSidecar,
}

/// Chances in a hundred. Each is zero in many schedules, so that no fault always hides another.
#[derive(Clone, Copy, Debug)]
pub struct Odds {
    /// Of a coordinator's crash at a write or call.
    pub crash: u8,
    /// Of a message being slow, late, repeated or lost.
    pub network: u8,
    /// Of a controller's DELETE arriving late.
    pub late_delete: u8,
    /// Of a sidecar's save or hook being slow or failing.
    pub node: u8,
    /// Of a watch lagging.
    pub stale: u8,
    /// Of a clock being wrong from the start.
    pub skew: u8,
}

impl Scenario {
    pub fn draw(rng: &mut Rng) -> Self {
        let keys = match rng.u8(..10) {
            0 => Keys::RolloutOperator,
            1 | 2 => Keys::Both,
            _ => Keys::Drainwell,
        };
        let shape = Shape::draw(rng, keys);
        let zones =
            if keys == Keys::Drainwell { pick(rng, &[1, 1, 1, 1, 1, 1, 2, 3]) } else { pick(rng, &[1, 2, 2, 3]) };
        let mut scenario = Self {
            shape,
            keys,
            adopts: false,
            mode: pick(rng, &[Mode::Hold, Mode::Hold, Mode::Hold, Mode::Annotation, Mode::OwnDrain, Mode::Mirror]),
            zones,
            policy: Policy::draw(rng),
            pod: PodSpec::draw(rng),
            budget: pick(rng, &[None, None, None, Some(1), Some(2)]),
            coordinators: pick(rng, &[1, 1, 2]),
            odds: Odds::draw(rng),
            turmoil_ms: rng.u64(6_000..24_000),
        };
        if keys == Keys::RolloutOperator {
            scenario.leave_out_the_sidecar(rng);
        } else if shape == Shape::DaemonSet {
            (scenario.mode, scenario.zones) = (Mode::Hold, 1);
            scenario.policy = Policy { drains_evictions: true, refuses_direct_scale: false, ..scenario.policy };
        } else if keys == Keys::Drainwell && rng.u8(..6) == 0 {
            scenario.add_a_zone_budget(rng);
        }
        if keys == Keys::Drainwell && shape != Shape::DaemonSet && rng.u8(..8) == 0 {
            scenario.start_without_drainwell();
        }
        scenario
    }

    /// A pod from before the opt-in has no gate, so only a hook stops its writes, and its delay is on the leader's clock.
    fn start_without_drainwell(&mut self) {
        self.adopts = true;
        self.pod = PodSpec { gated: false, hooks: self.pod.hooks.max(1), ..self.pod };
        self.odds.skew = 0;
    }

    /// Mostly with several zones, and two replicas that answer evictions at the same time.
    fn add_a_zone_budget(&mut self, rng: &mut Rng) {
        self.policy.max_unavailable = Some(rng.usize(1..=2));
        (self.zones, self.coordinators) = (pick(rng, &[1, 2, 2, 3]), pick(rng, &[1, 2, 2, 2]));
        if let Shape::StatefulSet { on_delete, .. } = &mut self.shape {
            *on_delete = rng.bool();
        }
    }

    /// rollout-operator's keys can say less, and promise nothing if clocks differ.
    fn leave_out_the_sidecar(&mut self, rng: &mut Rng) {
        self.mode = pick(rng, &[Mode::Hold, Mode::Mirror, Mode::Mirror, Mode::FollowLeader]);
        self.policy = Policy {
            delay_ms: self.policy.delay_ms.max(1000),
            drains_updates: false,
            drains_evictions: false,
            max_draining: None,
            min_open: None,
            force_after_ms: None,
            refuses_direct_scale: false,
            ..self.policy
        };
        self.pod = PodSpec { gated: false, hooks: 0, check: false, layout: Layout::ApplicationAlone, ..self.pod };
        self.odds.skew = 0;
    }

    pub fn has_sidecar(&self) -> bool {
        self.keys != Keys::RolloutOperator
    }

    /// Whether every pod has a sidecar from its start, and so has epochs and is always watched.
    pub fn has_only_sidecars(&self) -> bool {
        self.has_sidecar() && !self.adopts
    }

    pub fn kind(&self) -> Kind {
        match self.shape {
            Shape::StatefulSet { .. } => Kind::StatefulSet,
            Shape::Deployment { .. } | Shape::Recreate => Kind::Deployment,
            Shape::Rollout(_) => Kind::Rollout,
            Shape::DaemonSet => Kind::DaemonSet,
        }
    }

    /// Whether what sets it apart shows only in evictions, so that it needs more of them.
    pub fn is_about_evictions(&self) -> bool {
        self.shape == Shape::DaemonSet || self.policy.max_unavailable.is_some()
    }

    /// Where no other pod could take the writes, the default accepts an outage that fits in `delete-grace`.
    pub fn min_open(&self, has_no_stand_in: bool) -> usize {
        let is_short =
            self.has_sidecar() && self.policy.delay_ms <= self.pod.delete_grace_ms.unwrap_or(DEFAULT_DELETE_GRACE_MS);
        let needs_none = self.shape == Shape::DaemonSet || has_no_stand_in && is_short;
        self.policy.min_open.unwrap_or(usize::from(!needs_none))
    }

    pub fn volumes(&self) -> Volumes {
        match self.shape {
            Shape::StatefulSet { volumes, .. } => volumes,
            Shape::Deployment { .. } | Shape::Recreate | Shape::Rollout(_) | Shape::DaemonSet => Volumes::None,
        }
    }

    /// Whether the application's queue outlives its process.
    pub fn has_disk(&self) -> bool {
        self.volumes() != Volumes::None || self.pod.has_empty_dir
    }

    /// Whether the coordinator updates the pods, zone by zone.
    pub fn is_on_delete(&self) -> bool {
        matches!(self.shape, Shape::StatefulSet { on_delete: true, .. })
    }

    pub fn largest_size(&self) -> usize {
        if self.zones == 1 { 5 } else { 3 }
    }
}

impl Shape {
    fn draw(rng: &mut Rng, keys: Keys) -> Self {
        let volumes = pick(rng, &[Volumes::None, Volumes::None, Volumes::Retained, Volumes::Deleted]);
        let ordered = rng.u8(..5) < 2;
        if keys != Keys::Drainwell {
            return Self::StatefulSet { ordered, volumes, on_delete: rng.u8(..5) > 0 };
        }
        match rng.u8(..10) {
            0 | 1 => {
                let (max_surge, max_unavailable) = pick(rng, &[(1, 0), (1, 0), (1, 1), (2, 0), (0, 1)]);
                Self::Deployment { max_surge, max_unavailable }
            }
            2 => Self::DaemonSet,
            3 | 4 => Self::Rollout(pick(rng, &[Strategy::BasicCanary, Strategy::RoutedCanary, Strategy::BlueGreen])),
            5 => Self::Recreate,
            _ => Self::StatefulSet { ordered, volumes, on_delete: false },
        }
    }
}

impl Policy {
    fn draw(rng: &mut Rng) -> Self {
        Self {
            delay_ms: pick(rng, &[0, 1000, 2500, 4000]),
            drains_updates: rng.u8(..3) > 0,
            drains_evictions: rng.u8(..3) > 0,
            max_draining: pick(rng, &[None, None, Some(1), Some(1), Some(2)]),
            min_open: pick(rng, &[None, None, None, None, Some(0), Some(2)]),
            max_unavailable: None,
            force_after_ms: (rng.u8(..10) == 0).then_some(8000),
            group_gap_ms: pick(rng, &[0, 3000]),
            refuses_direct_scale: rng.u8(..20) == 0,
        }
    }
}

impl PodSpec {
    fn draw(rng: &mut Rng) -> Self {
        let gated = rng.u8(..4) > 0;
        let alone = Layout::ApplicationAlone;
        Self {
            gated,
            shed_ms: pick(rng, &[0, 500]),
            hooks: if gated { pick(rng, &[0, 0, 1]) } else { rng.usize(1..=2) },
            on_seal: rng.u8(..3) == 0,
            check: rng.u8(..3) == 0,
            delete_grace_ms: pick(rng, &[None, None, Some(0), Some(3000), Some(9000)]),
            layout: pick(rng, &[alone, alone, Layout::WithHelper, Layout::ApplicationIsNativeSidecar]),
            own_hook: pick(
                rng,
                &[OwnHook::None, OwnHook::None, OwnHook::None, OwnHook::Sleep, OwnHook::Http, OwnHook::Exec],
            ),
            flushes_on_sigterm: rng.u8(..4) == 0,
            has_empty_dir: rng.u8(..5) == 0,
        }
    }
}

impl Odds {
    fn draw(rng: &mut Rng) -> Self {
        Self {
            crash: pick(rng, &[0, 0, 2, 8]),
            network: pick(rng, &[0, 0, 8, 25]),
            late_delete: pick(rng, &[0, 30]),
            node: pick(rng, &[0, 25]),
            stale: pick(rng, &[0, 50]),
            skew: pick(rng, &[0, 0, 50]),
        }
    }
}
