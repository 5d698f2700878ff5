//! The drain on deletion as the kubelet drives it, and a state directory that is lost or full.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use drainwell_protocol::deletion::{DeletionReport, Unfinished, WAIT_PATH};
use drainwell_protocol::status::State;
use drainwell_protocol::token::Action;
use tempfile::{NamedTempFile, TempDir};

use crate::rig::{App, Client, Sidecar, command, stays, wait};

fn with_grace(app: &App, log: &NamedTempFile) -> Sidecar {
    let check = format!("--drained-when=GET :{}/drained", app.port);
    let log = format!("--termination-log={}", log.path().display());
    Sidecar::gating(app.port, &["--delete-grace=1h", &check, &log])
}

fn pre_stop(sidecar: &Sidecar) {
    assert!(command().arg("pre-stop").env("DRAINWELL_STATE_DIR", sidecar.path("state")).status().unwrap().success());
}

fn report(log: &NamedTempFile) -> DeletionReport {
    serde_json::from_slice(&fs::read(log.path()).unwrap()).unwrap()
}

#[test]
fn the_wait_holds_through_a_write_in_flight_and_a_failing_check() {
    let (app, log) = (App::start(), NamedTempFile::new().unwrap());
    let sidecar = with_grace(&app, &log);
    app.answer("GET /drained", 503, "");
    app.hold("POST /push");
    let (mut writer, mut kubelet) = (sidecar.client(), Client::to(sidecar.admin));
    writer.begin("POST /push");
    wait("the write arrives", || sidecar.status().in_flight == 1);

    pre_stop(&sidecar);
    kubelet.begin(&format!("GET {WAIT_PATH}"));
    sidecar.wait_for(State::Closing);
    assert_eq!((sidecar.by_hand("DELETE").code, sidecar.signed(Action::Cancel, 2).code), (409, 409));
    app.release("POST /push");
    assert_eq!(writer.reply().code, 200);
    sidecar.wait_for(State::Draining);
    stays("the application is kept", || kubelet.is_silent());

    app.answer("GET /drained", 200, "");
    assert_eq!((kubelet.reply().code, sidecar.write(), report(&log).unfinished), (200, 503, None));
}

#[test]
fn no_request_starts_it() {
    let (app, log) = (App::start(), NamedTempFile::new().unwrap());
    let sidecar = with_grace(&app, &log);
    assert_eq!((sidecar.api(&format!("GET {WAIT_PATH}")).code, sidecar.api("POST /pre-stop").code), (200, 404));
    assert_eq!((sidecar.status().state, sidecar.write()), (State::Open, 200));
}

#[test]
fn sigterm_in_the_middle_is_reported_and_a_restart_reopens() {
    let (app, log) = (App::start(), NamedTempFile::new().unwrap());
    let mut sidecar = with_grace(&app, &log);
    app.answer("GET /drained", 503, "");
    pre_stop(&sidecar);
    sidecar.wait_for(State::Draining);
    sidecar.terminate();
    wait("it exits", || sidecar.exited().is_some());
    assert_eq!(report(&log).unfinished, Some(Unfinished::Check));

    sidecar.restart();
    sidecar.wait_for(State::Open);
    assert_eq!(sidecar.write(), 200);
}

#[test]
fn with_its_state_lost_a_draining_pod_starts_closed_and_does_not_say_no_writes() {
    let (app, epoch) = (App::start(), NamedTempFile::new().unwrap());
    let mut sidecar = Sidecar::gating(app.port, &[&format!("--epoch-file={}", epoch.path().display())]);
    assert_eq!(sidecar.write(), 200);
    fs::write(epoch.path(), "3").unwrap();
    sidecar.kill();
    fs::remove_dir_all(sidecar.path("state")).unwrap();
    sidecar.restart();
    assert_eq!(sidecar.write(), 503);
    let status = sidecar.wait_for(State::Draining);
    assert_eq!((status.epoch, status.no_writes), (3, false));

    fs::write(epoch.path(), "4").unwrap();
    sidecar.wait_for(State::Open);
}

#[test]
fn a_save_uses_only_room_that_was_taken_at_the_start() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    // Holding them open keeps their numbers from being used again.
    let files = ["state/state.json.next", "state/state.json.spare"].map(|it| fs::File::open(sidecar.path(it)).unwrap());
    let first = files.each_ref().map(|file| file.metadata().unwrap()).map(|it| (it.ino(), it.len()));
    for (action, epoch) in [(Action::Prepare, 1), (Action::Seal, 1), (Action::Cancel, 2)] {
        assert_eq!(sidecar.signed(action, epoch).code, 200);
        let saved = fs::metadata(sidecar.path("state/state.json")).unwrap();
        assert!(first.contains(&(saved.ino(), saved.len())));
    }
}

#[test]
fn of_the_directories_beside_its_own_it_removes_only_those_of_pods_long_gone() {
    let shared = TempDir::new().unwrap();
    let names = [".drainwell-gone", ".drainwell-running", ".drainwell-restarting", "other"];
    let directories = names.map(|name| {
        fs::create_dir(shared.path().join(name)).unwrap();
        fs::File::open(shared.path().join(name)).unwrap()
    });
    for index in [0, 1, 3] {
        directories[index].set_modified(SystemTime::now() - Duration::from_secs(2 * 86_400)).unwrap();
    }
    directories[1].lock().unwrap();
    // It opens its directory first, and then ends for want of the epoch file.
    let mut sidecar = command();
    sidecar.args(["--on-prepare=POST :1/", "--admin=127.0.0.1:0", "--epoch-file"]).arg(shared.path().join("none"));
    let output = sidecar.arg("--state-dir").arg(shared.path().join(".drainwell-new")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot read the pod's epoch"));
    assert_eq!(names.map(|name| shared.path().join(name).exists()), [false, true, true, true]);
}
