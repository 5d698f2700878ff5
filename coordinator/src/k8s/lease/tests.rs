//! The election against an API server in memory, on a paused clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::response::IntoResponse;
use bytes::Bytes;
use http::{Method, StatusCode};
use tokio::sync::oneshot;

use super::*;

const DURATION: Duration = Duration::from_secs(15);

type Store = watch::Sender<Option<Lease>>;

struct Replica {
    leading: watch::Receiver<bool>,
    /// While set, its calls get no answer.
    cut_off: Arc<AtomicBool>,
    stop: oneshot::Sender<()>,
}

fn answer(store: &Store, method: &Method, body: &[u8]) -> axum::response::Response {
    let failure = |code: StatusCode, reason: &str| {
        (code, axum::Json(serde_json::json!({"status": "Failure", "code": code.as_u16(), "reason": reason})))
            .into_response()
    };
    let stored = store.borrow().clone();
    if method == Method::GET {
        return stored
            .map_or_else(|| failure(StatusCode::NOT_FOUND, "NotFound"), |lease| axum::Json(lease).into_response());
    }
    let mut lease: Lease = serde_json::from_slice(body).unwrap();
    let version = stored.and_then(|stored| stored.resource_version());
    if lease.resource_version() != version {
        return failure(StatusCode::CONFLICT, "Conflict");
    }
    lease.metadata.resource_version =
        Some(version.map_or(1, |version| version.parse::<u64>().unwrap() + 1).to_string());
    store.send_replace(Some(lease.clone()));
    axum::Json(lease).into_response()
}

fn replica(store: &Store, identity: &str) -> Replica {
    let cut_off = Arc::new(AtomicBool::new(false));
    let (cut, served) = (cut_off.clone(), store.clone());
    let routes = Router::new().fallback(move |method: Method, body: Bytes| async move {
        if cut.load(Relaxed) {
            std::future::pending::<()>().await;
        }
        answer(&served, &method, &body)
    });
    let changes = futures::stream::unfold(store.subscribe(), async |mut store| {
        store.changed().await.ok()?;
        let lease = store.borrow_and_update().clone();
        Some((lease, store))
    });
    let (sender, leading) = watch::channel(false);
    let (stop, stopped) = oneshot::channel();
    let api = Api::default_namespaced(kube::Client::new(routes, "drainwell"));
    let election = Election { api, identity: identity.to_owned(), duration: DURATION, leading: sender };
    tokio::spawn(election.run(changes.boxed(), async { stopped.await.unwrap_or(()) }));
    Replica { leading, cut_off, stop }
}

/// A leader and a standby that have been running for a while.
async fn settled(store: &Store) -> (Replica, Replica) {
    let leader = replica(store, "a");
    sleep(Duration::from_secs(1)).await;
    let standby = replica(store, "b");
    sleep(DURATION * 10).await;
    assert!(*leader.leading.borrow() && !*standby.leading.borrow());
    (leader, standby)
}

async fn when(leading: &mut watch::Receiver<bool>, wanted: bool) -> Instant {
    timeout(DURATION * 2, leading.wait_for(|leading| *leading == wanted)).await.unwrap().unwrap();
    Instant::now()
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_well_before_the_standby_starts() {
    let (mut leader, mut standby) = settled(&Store::new(None)).await;
    let cut = Instant::now();
    leader.cut_off.store(true, Relaxed);
    let (stopped, started) = tokio::join!(when(&mut leader.leading, false), when(&mut standby.leading, true));
    assert!(stopped + DURATION / 4 < started && started <= cut + DURATION);

    leader.cut_off.store(false, Relaxed);
    sleep(DURATION * 10).await;
    assert!(!*leader.leading.borrow() && *standby.leading.borrow());
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_costs_no_leadership() {
    let (mut leader, _standby) = settled(&Store::new(None)).await;
    leader.leading.mark_unchanged();
    leader.cut_off.store(true, Relaxed);
    sleep(DURATION / 4).await;
    leader.cut_off.store(false, Relaxed);
    sleep(DURATION * 2).await;
    assert!(!leader.leading.has_changed().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_stops_hands_over_at_once() {
    let (leader, mut standby) = settled(&Store::new(None)).await;
    let stopped = Instant::now();
    leader.stop.send(()).unwrap();
    assert_eq!(when(&mut standby.leading, true).await, stopped);
    assert!(!*leader.leading.borrow());
}

#[tokio::test(start_paused = true)]
async fn the_holders_clock_does_not_decide_when_its_lease_ends() {
    for renewed in [jiff::Timestamp::UNIX_EPOCH, "2999-01-01T00:00:00Z".parse().unwrap()] {
        let spec = LeaseSpec {
            holder_identity: Some("gone".to_owned()),
            renew_time: Some(MicroTime(renewed)),
            lease_duration_seconds: Some(20),
            ..LeaseSpec::default()
        };
        let metadata = ObjectMeta { resource_version: Some("1".to_owned()), ..ObjectMeta::default() };
        let store = Store::new(Some(Lease { metadata, spec: Some(spec) }));
        let (began, mut standby) = (Instant::now(), replica(&store, "b"));
        assert_eq!((when(&mut standby.leading, true).await - began).as_secs(), 20);
    }
}
