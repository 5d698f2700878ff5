//! The labels and annotations that Drainwell reads and writes.

/// What every key starts with.
pub const PREFIX: &str = "drainwell.dev/";

pub const DELAY: &str = "drainwell.dev/delay";
pub const REPLICAS: &str = "drainwell.dev/replicas";
pub const REPLICAS_FROM: &str = "drainwell.dev/replicas-from";
pub const DIRECT_SCALE: &str = "drainwell.dev/direct-scale";
pub const DRAIN_ON: &str = "drainwell.dev/drain-on";
pub const MAX_DRAINING: &str = "drainwell.dev/max-draining";
pub const FORCE_AFTER: &str = "drainwell.dev/force-after";
pub const GROUP: &str = "drainwell.dev/group";
pub const GROUP_GAP: &str = "drainwell.dev/group-gap";
pub const RETRY_WINDOW: &str = "drainwell.dev/retry-window";

/// Annotations that say when a workload's pods may go.
pub const POLICY: &[&str] = &[
    DELAY,
    REPLICAS,
    REPLICAS_FROM,
    DIRECT_SCALE,
    DRAIN_ON,
    MAX_DRAINING,
    FORCE_AFTER,
    GROUP,
    GROUP_GAP,
    RETRY_WINDOW,
];

pub const INGEST_PORTS: &str = "drainwell.dev/ingest-ports";
pub const INTERCEPT: &str = "drainwell.dev/intercept";
pub const INGEST_ROUTES: &str = "drainwell.dev/ingest-routes";
pub const SHED_PERIOD: &str = "drainwell.dev/shed-period";
pub const WRITE_GRACE: &str = "drainwell.dev/write-grace";
pub const CONNECTIONS: &str = "drainwell.dev/connections";
pub const LATE_WRITES: &str = "drainwell.dev/late-writes";
pub const DRAINED_WHEN: &str = "drainwell.dev/drained-when";
pub const CONTAINER: &str = "drainwell.dev/container";
pub const ON_START: &str = "drainwell.dev/on-start";
pub const ON_PREPARE: &str = "drainwell.dev/on-prepare";
pub const ON_CANCEL: &str = "drainwell.dev/on-cancel";
pub const ON_SEAL: &str = "drainwell.dev/on-seal";

/// Pod annotations that configure the sidecar.
pub const SIDECAR: &[&str] = &[
    INGEST_PORTS,
    INTERCEPT,
    INGEST_ROUTES,
    SHED_PERIOD,
    WRITE_GRACE,
    CONNECTIONS,
    LATE_WRITES,
    DRAINED_WHEN,
    CONTAINER,
    ON_START,
    ON_PREPARE,
    ON_CANCEL,
    ON_SEAL,
];

/// The pod label that opts in.
pub const ENABLED: &str = "drainwell.dev/enabled";
/// The pod label that a write Service selects on: `open` or `closed`.
pub const INGEST: &str = "drainwell.dev/ingest";

pub const EPOCH: &str = "drainwell.dev/epoch";
pub const PREPARED_AT: &str = "drainwell.dev/prepared-at";
pub const RELEASED: &str = "drainwell.dev/released";
pub const LOST: &str = "drainwell.dev/lost";
pub const WRITES_CUT: &str = "drainwell.dev/writes-cut";
pub const LEAVING: &str = "drainwell.dev/leaving";
pub const LEAVING_SINCE: &str = "drainwell.dev/leaving-since";
pub const EVICTION_REQUESTED: &str = "drainwell.dev/eviction-requested";
pub const SAVED_DELETION_COST: &str = "drainwell.dev/saved-deletion-cost";
pub const PUBLIC_KEY: &str = "drainwell.dev/public-key";

/// Annotations that Drainwell writes on pods.
pub const WRITTEN: &[&str] = &[
    EPOCH,
    PREPARED_AT,
    RELEASED,
    LOST,
    WRITES_CUT,
    LEAVING,
    LEAVING_SINCE,
    EVICTION_REQUESTED,
    SAVED_DELETION_COST,
    PUBLIC_KEY,
];

/// The pod annotation with which a person skips a leaving pod's drain.
pub const FORCE_REMOVE: &str = "drainwell.dev/force-remove";
