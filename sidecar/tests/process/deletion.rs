//! The drain on deletion as the kubelet drives it, and a state directory that is lost or full.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use drainwell_protocol::deletion::{DeletionReport, Unfinished, WAIT_PATH};
use drainwell_protocol::status::State;
use drainwell_protocol::token::Action;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::rig::{App, Client, Sidecar, command, stays, wait};

fn with_grace(app: &App, log: &NamedTempFile) -> Sidecar {
    holding(app, log, "1h", &json!({"name": "app"}))
}

fn holding(app: &App, log: &NamedTempFile, grace: &str, container: &Value) -> Sidecar {
    let flags = [
        format!("--delete-grace={grace}"),
        format!("--hold={container}"),
        format!("--on-prepare=POST :{}/flush", app.port),
        format!("--on-cancel=POST :{}/resume", app.port),
        format!("--drained-when=GET :{}/drained", app.port),
        format!("--termination-log={}", log.path().display()),
    ];
    Sidecar::gating(app.port, &flags.each_ref().map(String::as_str))
}

/// Runs both hooks. Returns the kubelet's connection, on which the application's is answered.
fn delete(sidecar: &Sidecar) -> Client {
    let mut kubelet = Client::to(sidecar.admin);
    pre_stop(sidecar);
    kubelet.begin(&format!("GET {WAIT_PATH}/app"));
    kubelet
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
    let mut writer = sidecar.client();
    writer.begin("POST /push");
    wait("the write arrives", || sidecar.status().in_flight == 1);

    let mut kubelet = delete(&sidecar);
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
fn an_upload_that_never_ends_is_cut_in_time_for_on_prepare() {
    let (app, log) = (App::start(), NamedTempFile::new().unwrap());
    let sidecar = holding(&app, &log, "8s", &json!({"name": "app"}));
    let mut uploader = sidecar.client();
    uploader.send("POST /push HTTP/1.1\r\nHost: app\r\nContent-Length: 1000\r\n\r\nbegun");
    wait("the write arrives", || sidecar.status().in_flight == 1);
    assert_eq!(delete(&sidecar).reply().code, 200);
    assert!(app.done().contains(&"POST /flush".to_owned()));
    assert_eq!((report(&log).unfinished, report(&log).writes_cut), (None, 1));
}

#[test]
fn no_crowd_at_the_api_pushes_the_kubelet_out() {
    let (app, log) = (App::start(), NamedTempFile::new().unwrap());
    let sidecar = with_grace(&app, &log);
    app.answer("GET /drained", 503, "");
    let mut kubelet = delete(&sidecar);
    sidecar.wait_for(State::Draining);
    let mut crowd: Vec<_> = (0..300).map(|_| Client::to(sidecar.admin)).collect();
    for _ in 0..300 {
        crowd.push(Client::to(sidecar.admin));
        crowd.last_mut().unwrap().begin(&format!("GET {WAIT_PATH}/app"));
    }
    assert_eq!(sidecar.status().state, State::Draining);
    stays("the application is kept", || kubelet.is_silent());
    app.answer("GET /drained", 200, "");
    assert_eq!(kubelet.reply().code, 200);
}

#[test]
fn the_kubelet_is_sent_on_to_the_containers_own_http_hook() {
    let (app, log) = (App::start(), NamedTempFile::new().unwrap());
    let hook = json!({"httpGet": {"port": 81, "path": "quit?why=a b\r\n"}});
    let sidecar = holding(&app, &log, "1h", &json!({"name": "app", "preStop": hook}));
    let head = delete(&sidecar).head();
    assert!(head.starts_with("HTTP/1.1 302") && head.contains("//127.0.0.1:81/quit?why=a%20b%0D%0A\r\n"), "{head}");
}

#[test]
fn the_containers_own_command_runs_after_the_drain_or_as_soon_as_the_sidecar_is_dead() {
    for is_killed in [false, true] {
        let (app, log) = (App::start(), NamedTempFile::new().unwrap());
        let mut sidecar = with_grace(&app, &log);
        app.answer("GET /drained", 503, "");
        pre_stop(&sidecar);
        let port = format!("--port={}", sidecar.admin);
        let arguments = ["after-drain", &port, "--container=app", "--", "echo", "it ran"];
        let mut hook = command().args(arguments).stdout(std::process::Stdio::piped()).spawn().unwrap();
        sidecar.wait_for(State::Draining);
        stays("the command waits", || hook.try_wait().unwrap().is_none());
        if is_killed {
            sidecar.kill();
        } else {
            app.answer("GET /drained", 200, "");
        }
        let ended = hook.wait_with_output().unwrap();
        assert_eq!((ended.stdout.as_slice(), ended.status.success()), (&b"it ran\n"[..], !is_killed));
    }
}

#[test]
fn the_hook_fails_if_the_pod_goes_undrained_and_no_coordinator_knows_of_its_deletion() {
    let (app, log) = (App::start(), NamedTempFile::new().unwrap());
    let sidecar = holding(&app, &log, "1s", &json!({"name": "app"}));
    app.answer("GET /drained", 503, "");
    assert_eq!(delete(&sidecar).rest(), "");
    wait("its report", || fs::metadata(log.path()).unwrap().len() > 0);
    assert_eq!(report(&log).unfinished, Some(Unfinished::Check));
}

#[test]
fn a_sidecar_that_is_frozen_is_ended_so_that_the_application_gets_its_sigterm() {
    let (app, log) = (App::start(), NamedTempFile::new().unwrap());
    let mut sidecar = with_grace(&app, &log);
    sidecar.freeze();
    let mut kubelet = delete(&sidecar);
    wait("the watchdog ends it", || sidecar.exited().is_some());
    assert_eq!(kubelet.rest_and_ending().0, "");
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
    let _kubelet = delete(&sidecar);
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
