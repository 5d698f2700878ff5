//! The labels and annotations that Drainwell reads and writes.
//!
//! `deploy/key-tables` makes the manual's tables from these lists and doc comments, so write them for users.

/// What every key starts with.
pub const PREFIX: &str = "drainwell.dev/";

/// The least time from when a pod stops taking writes until its removal. `0s` is allowed.
///
/// Default: required
pub const DELAY: &str = "drainwell.dev/delay";
/// Declares the size. Drainwell drains first, and then lowers `spec.replicas`.
pub const REPLICAS: &str = "drainwell.dev/replicas";
/// Declares the size as that of `Kind[.group]/name`, which is anything in the namespace with `/scale`. `drain` names
/// the workload's own Drain.
pub const REPLICAS_FROM: &str = "drainwell.dev/replicas-from";
/// `refuse` denies a write to `spec.replicas` that would remove pods that are not drained. `allow` admits it, and
/// keeps the pods until they are drained.
///
/// Default: `allow`
pub const DIRECT_SCALE: &str = "drainwell.dev/direct-scale";
/// Which of `scale-down`, `update` and `eviction` are drained.
///
/// Default: all three; only `scale-down` for a StatefulSet with volume claims
pub const DRAIN_ON: &str = "drainwell.dev/drain-on";
/// The most pods that are closed at once.
///
/// Default: no limit, but 1 for evictions unless `max-unavailable` is set
pub const MAX_DRAINING: &str = "drainwell.dev/max-draining";
/// How many open, Ready pods an update or an eviction must leave. `0` lets a lone pod drain while its writers retry.
///
/// Default: `1`; `0` for pods of other owners, and for a lone pod or `Recreate` if the delay fits in `delete-grace`
pub const MIN_OPEN: &str = "drainwell.dev/min-open";
/// Removes a pod undrained once it has been due to leave for this long. Time spent waiting under `max-draining` counts,
/// and a cancel resets it.
///
/// Default: never
pub const FORCE_AFTER: &str = "drainwell.dev/force-after";
/// A name that the zones of one service share.
pub const GROUP: &str = "drainwell.dev/group";
/// The least time between scale-downs in different zones of the group.
///
/// Default: `0s`
pub const GROUP_GAP: &str = "drainwell.dev/group-gap";
/// A workload removes pods only once those of its group with a lower number have shrunk to its new size.
///
/// Default: `0`
pub const GROUP_ORDER: &str = "drainwell.dev/group-order";
/// How many pods of one zone, or what share, evictions and updates may have down. It also has Drainwell update an
/// `OnDelete` StatefulSet.
///
/// Default: no limit
pub const MAX_UNAVAILABLE: &str = "drainwell.dev/max-unavailable";
/// How long the pods of an aborted Argo canary are kept for a retry, if that is longer than the delay.
///
/// Default: `0s`
pub const RETRY_WINDOW: &str = "drainwell.dev/retry-window";

/// Annotations that say when a workload's pods may go.
pub const POLICY: &[&str] = &[
    DELAY,
    REPLICAS,
    REPLICAS_FROM,
    DIRECT_SCALE,
    DRAIN_ON,
    MAX_DRAINING,
    MIN_OPEN,
    FORCE_AFTER,
    GROUP,
    GROUP_GAP,
    GROUP_ORDER,
    MAX_UNAVAILABLE,
    RETRY_WINDOW,
];

/// The name of a preset, which supplies each key that you do not write.
pub const PRESET: &str = "drainwell.dev/preset";
/// The ports that take writes, each as a name, a number or `LISTEN=TARGET`. Add `/tcp` for anything but plain HTTP.
/// `none` says that nothing stops the intake, and needs `drained-when`.
pub const INGEST_PORTS: &str = "drainwell.dev/ingest-ports";
/// `redirect` sends those ports through the sidecar and keeps each client's address, with an init container that needs
/// `NET_ADMIN`. `port`, or the empty text, needs no privilege, but the application sees the pod's own address. The chart
/// value `sidecar.intercept` changes the default.
///
/// Default: `redirect`
pub const INTERCEPT: &str = "drainwell.dev/intercept";
/// The requests that are writes, as in `POST /api/v1/push, POST /otlp/*`.
///
/// Default: all but GET, HEAD and OPTIONS
pub const INGEST_ROUTES: &str = "drainwell.dev/ingest-routes";
/// How long clients are asked to leave before their writes are refused.
///
/// Default: `2s`
pub const SHED_PERIOD: &str = "drainwell.dev/shed-period";
/// How long a write in flight may take once new ones are refused, or `never`.
///
/// Default: `5m`; `never` under `connections: finish`
pub const WRITE_GRACE: &str = "drainwell.dev/write-grace";
/// For `/tcp` ports and WebSockets, `move` ends each connection once it is quiet, and `finish` leaves it until it ends.
///
/// Default: `move`
pub const CONNECTIONS: &str = "drainwell.dev/connections";
/// `forward` makes a closed pod hand new writes to an open one.
///
/// Default: `refuse`
pub const LATE_WRITES: &str = "drainwell.dev/late-writes";
/// The check that must pass before the pod goes.
pub const DRAINED_WHEN: &str = "drainwell.dev/drained-when";
/// The application's container.
///
/// Default: the one whose ports the keys mention
pub const CONTAINER: &str = "drainwell.dev/container";
/// The hook that runs once in each new pod that is to stay.
pub const ON_START: &str = "drainwell.dev/on-start";
/// The hook that runs as soon as the pod closes, before any connection is moved. It asks the application to send its own
/// clients away at a safe moment.
pub const ON_CLOSE: &str = "drainwell.dev/on-close";
/// The hook that runs when writes have stopped.
pub const ON_PREPARE: &str = "drainwell.dev/on-prepare";
/// The hook that undoes `on-close` and `on-prepare`, or `replace` if nothing can.
pub const ON_CANCEL: &str = "drainwell.dev/on-cancel";
/// The hook that runs just before the pod is released.
pub const ON_SEAL: &str = "drainwell.dev/on-seal";
/// How long a deleted pod may drain before its application gets SIGTERM. `0s` turns that off.
///
/// Default: `30s`
pub const DELETE_GRACE: &str = "drainwell.dev/delete-grace";
/// The sidecar's requests and limits in YAML, as in `limits: {memory: 256Mi}`.
///
/// Default: the chart's
pub const SIDECAR_RESOURCES: &str = "drainwell.dev/sidecar-resources";

/// Pod annotations that configure the sidecar.
pub const SIDECAR: &[&str] = &[
    PRESET,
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
    ON_CLOSE,
    ON_PREPARE,
    ON_CANCEL,
    ON_SEAL,
    DELETE_GRACE,
    SIDECAR_RESOURCES,
];

/// The pod label that opts in.
pub const ENABLED: &str = "drainwell.dev/enabled";
/// The pod label that a write Service selects on: `open` or `closed`.
pub const INGEST: &str = "drainwell.dev/ingest";

/// A number that rises each time the pod is closed or reopened. It is odd while the pod is to drain.
pub const EPOCH: &str = "drainwell.dev/epoch";
/// When writes stopped, by the pod's own clock, in RFC 3339.
pub const PREPARED_AT: &str = "drainwell.dev/prepared-at";
/// Why the pod may be deleted: it is `drained`, `forced` or `exempt` under `drain-on`, or it holds nothing and is
/// `never-started`, `empty` or `no-writes`.
pub const RELEASED: &str = "drainwell.dev/released";
/// How much the check's `losses` counters rose during the drain.
pub const LOST: &str = "drainwell.dev/lost";
/// How many writes the sidecar cut during the drain.
pub const WRITES_CUT: &str = "drainwell.dev/writes-cut";
/// How many connections `connections: move` ended during the drain.
pub const CONNECTIONS_MOVED: &str = "drainwell.dev/connections-moved";
/// The application's restart count when the pod was closed, and then when it was released.
pub const RESTARTS: &str = "drainwell.dev/restarts";
/// Present if the application crashed during the drain, and may have lost what it held.
pub const CRASHED: &str = "drainwell.dev/crashed";
/// Why the pod is leaving: `scale-down`, `update` or `eviction`.
pub const LEAVING: &str = "drainwell.dev/leaving";
/// Since when it has been leaving.
pub const LEAVING_SINCE: &str = "drainwell.dev/leaving-since";
/// When its eviction was last asked for.
pub const EVICTION_REQUESTED: &str = "drainwell.dev/eviction-requested";
/// Which of `repeated`, `retrying`, `cordoned`, `no-workload`, `restart`, `downtime` and `daemonset` was true of that request.
pub const EVICTION_DETAILS: &str = "drainwell.dev/eviction-details";
/// When an eviction was last refused without starting a drain, and why.
pub const EVICTION_REFUSED: &str = "drainwell.dev/eviction-refused";
/// The pod's own `pod-deletion-cost`, while Drainwell has set that to pin its choice.
pub const SAVED_DELETION_COST: &str = "drainwell.dev/saved-deletion-cost";
/// The key with which the sidecar verifies the coordinator's calls.
pub const PUBLIC_KEY: &str = "drainwell.dev/public-key";
/// How the pod's last rehearsal stands or ended, as JSON.
pub const REHEARSAL: &str = "drainwell.dev/rehearsal";

/// Annotations that Drainwell writes on pods.
pub const WRITTEN: &[&str] = &[
    EPOCH,
    PREPARED_AT,
    RELEASED,
    LOST,
    WRITES_CUT,
    CONNECTIONS_MOVED,
    RESTARTS,
    CRASHED,
    LEAVING,
    LEAVING_SINCE,
    EVICTION_REQUESTED,
    EVICTION_DETAILS,
    EVICTION_REFUSED,
    SAVED_DELETION_COST,
    PUBLIC_KEY,
    REHEARSAL,
];

/// Skips the drain of a leaving pod, reachable or not. The value is your reason. A cancel removes it.
pub const FORCE_REMOVE: &str = "drainwell.dev/force-remove";
/// Who wrote `force-remove`, for the record. The plugin gives the name that the API server knows you by.
pub const FORCED_BY: &str = "drainwell.dev/forced-by";
/// Asks for a rehearsal. The value is its time limit, up to `1h`. Removing it ends the rehearsal.
pub const REHEARSE: &str = "drainwell.dev/rehearse";

/// Annotations that a person writes on one pod.
pub const REQUESTS: &[&str] = &[FORCE_REMOVE, FORCED_BY, REHEARSE];
