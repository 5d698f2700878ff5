//! `/tcp` ports.

use drainwell_protocol::status::State;

use crate::rig::{Client, Sidecar, pause, stays, wait};

#[test]
fn either_side_may_speak_first_and_close_its_half() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&[]);
    let mut client = sidecar.client();
    let mut app = Client::accepted(&listener);
    app.send("hello");
    assert_eq!(client.take(5), "hello");
    let lines = "a line\n".repeat(2_000_000);
    std::thread::scope(|scope| {
        scope.spawn(|| client.send(&lines).half_close());
        pause(200);
        assert!(app.rest() == lines);
    });
    app.send("bye");
    drop(app);
    assert_eq!(client.rest(), "bye");
    wait("it is over", || sidecar.metric("connections", "") == 0);
}

#[test]
fn a_sender_is_told_to_leave_and_all_that_it_sent_arrives_before_the_timestamp() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&[]);
    let mut client = sidecar.client();
    let mut app = Client::accepted(&listener);
    client.send("one ");
    sidecar.start_closing();
    assert_eq!(client.rest(), "");
    client.send("two");
    drop(client);
    assert_eq!(app.rest(), "one two");
    stays("it waits for the application", || sidecar.status().timestamp == 0);
    drop(app);
    sidecar.wait_for(State::Draining);
    assert_eq!(sidecar.metric("writes_cut_total", ""), 0);
}

#[test]
fn a_shut_port_refuses_connections_even_after_a_restart_and_a_cancel_opens_it() {
    let (mut sidecar, listener) = Sidecar::scripted_tcp(&[]);
    sidecar.drain();
    assert!(!sidecar.listens());
    sidecar.restart();
    assert!(!sidecar.listens());
    assert_eq!(sidecar.by_hand("DELETE").code, 200);
    sidecar.client().send("again");
    assert_eq!(Client::accepted(&listener).take(5), "again");
}

#[test]
fn a_sender_that_never_stops_is_cut_and_finds_out() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&["--write-grace=500ms"]);
    let mut client = sidecar.client();
    let mut app = Client::accepted(&listener);
    sidecar.start_closing();
    wait("the sender fails", || !client.try_send("line\n"));
    assert!(app.rest().starts_with("line\n"));
    sidecar.wait_for(State::Draining);
    assert_eq!(sidecar.metric("writes_cut_total", ""), 1);
}

#[test]
fn a_sender_finds_out_when_the_application_has_gone() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&[]);
    let mut client = sidecar.client();
    drop(Client::accepted(&listener));
    wait("the sender fails", || !client.try_send("line\n"));
}

#[test]
fn a_sender_that_writes_again_after_the_application_has_had_the_end_is_reset_and_reported() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&[]);
    let mut client = sidecar.client();
    let mut app = Client::accepted(&listener);
    client.send("one");
    sidecar.start_closing();
    assert_eq!(app.rest(), "one");
    wait("the sender fails", || !client.try_send("two"));
    drop(app);
    assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 1);
}

#[test]
fn a_reply_that_outlasts_the_half_close_is_reported() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&["--write-grace=10s"]);
    let mut client = sidecar.client();
    let mut app = Client::accepted(&listener);
    app.send("hello");
    client.take(5);
    client.send("request");
    app.take(7);
    sidecar.start_closing();
    assert_eq!(client.rest(), "");
    app.send("a late reply ".repeat(10)).rest();
    drop(app);
    assert_eq!(sidecar.wait_for(State::Draining).writes_cut, 1);
}

#[test]
fn an_acknowledgement_that_meets_a_reset_does_not_show_that_the_application_has_read_everything() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&[]);
    sidecar.client().send("a batch that the application reads slowly");
    let mut app = Client::accepted(&listener);
    wait("the application's write fails", || !app.try_send("ok"));
    sidecar.start_closing();
    pause(2500);
    assert_eq!(sidecar.status().timestamp, 0);
}

#[test]
fn under_finish_a_connection_is_over_when_the_application_has_closed_it() {
    let (sidecar, listener) = Sidecar::scripted_tcp(&["--connections=finish"]);
    let _idle = sidecar.client();
    drop(Client::accepted(&listener));
    std::thread::spawn(move || listener.incoming().take(5).for_each(drop));
    assert_eq!(sidecar.drain().writes_cut, 0);
}
