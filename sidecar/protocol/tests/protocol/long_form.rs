//! Reading hooks and checks, in either form.

use drainwell_protocol::hooks::{Entries, Handler, HookSettings, Purpose, Request, Variables};
use drainwell_protocol::keys::{DRAINED_WHEN, INGEST_PORTS, ON_CANCEL, ON_PREPARE, ON_SEAL};
use drainwell_protocol::settings::{ContainerPort, PodNetwork, Settings};
use fastrand::Rng;

use crate::noise::{mutate, pick};

const HOOK: &str = r#"
- http: PUT :web/v1/nodes/$(POD_NAME)
  headers: {Content-Type: application/json, Authorization: Bearer $(ADMIN_TOKEN)}
  body: '"DRAINING"'
  tls: true
- exec: [celery, control, cancel_consumer, default, -d, "celery@$(POD_NAME)"]
  expect: body.contains('ok')
  timeout: 20s
- signal: TSTP sidekiq
- POST :8080/flush
"#;
const CHECK: &str = r"
- http: GET :8429/metrics
  expect: metric('made') <= metric('sent') + metric('dropped', 0)
  losses: metric('dropped', 0)
- http: GET :8429/metrics
  unchanged: metric('retries_total')
  for: 70s
- http: GET :web/status
  expect: json.value.node.slots.all(s, s.session == null)
  after-prepare: true
- exec: [rabbitmq-queues, check_if_node_is_quorum_critical]
";

fn declared() -> [ContainerPort; 1] {
    [ContainerPort { name: Some("web".to_owned()), port: 8080 }]
}

fn read(text: &str, purpose: Purpose) -> Result<Entries, String> {
    Entries::parse(text, purpose, &declared())
}

fn request(text: &str) -> Request {
    let Handler::Http(request) = read(text, Purpose::Hook).unwrap()[0].handler.clone() else { panic!("not a call") };
    request
}

#[test]
fn ordinary_ways_of_typing_one_thing_read_alike() {
    let plain = "- http: PUT :8080/a\n  headers: {x-a: '1'}\n  tls: true\n  for: 90s\n  after-prepare: true";
    let wanted = read(plain, Purpose::Check).unwrap();
    for text in [
        &*plain.replace('\n', "\r\n"),
        &format!("\u{feff}# Why.\n---\n{plain}  # A remark.\n\n"),
        &format!("\n    {}", plain.replace('\n', "\n    ")),
        "http: put https://localhost:web/a\nheaders:\n  X-A: 1\nFor: 1m30s\nafterPrepare: yes",
        r#"[{"http": "PUT :8080/a", "tls": true, "headers": {"x-a": "1"}, "for": "1.5m", "after_prepare": true}]"#,
    ] {
        assert_eq!(read(text, Purpose::Check).as_ref(), Ok(&wanted), "{text}");
    }
    for (one, other) in [
        ("- exec: pkill -f $(NAME)", "- exec: [pkill, -f, $(NAME)]"),
        ("- exec: [sleep, 010, 1.10, no]", "- exec: ['sleep', '010', '1.10', 'no']"),
        ("- signal: sigtstp  sidekiq", "- signal: TSTP sidekiq"),
        ("- http: POST :1/a\n- POST :1/b", "POST :1/a, POST :1/b"),
    ] {
        assert_eq!(read(one, Purpose::Hook).unwrap(), read(other, Purpose::Hook).unwrap());
    }
}

#[test]
fn each_mistake_names_its_line_and_the_likely_fix() {
    let deep = format!("expect: body in {}1{}", "[".repeat(400), "]".repeat(400));
    let chain = format!("expect: status{} == 1", "+1".repeat(480));
    let long = format!("expect: body == '{}'", "a".repeat(1024));
    for (second_line, fix) in [
        ("expcet: status == 200", "did you mean expect?"),
        ("exec: [ls]", "put a dash before exec"),
        ("expect: jsno.a == 1", "did you mean json?"),
        ("expect: queue_size <= 0", "write metric('queue_size')"),
        ("expect: metrics('q') <= 0", "did you mean metric?"),
        ("expect: metric(q) <= 0", "series in quotes"),
        ("expect: metric('q <= 0')", "the series alone"),
        ("expect: metric('sum(q)') <= 0", "PromQL"),
        ("expect: metric('q')", "compare it"),
        ("expect: metric('q') + 1 < 2", "write 1.0"),
        ("expect: metric('q') = 0", "write =="),
        ("expect: json.a and json.b", "write &&"),
        ("expect: (json.a", "bracket"),
        ("expect: json.a json.b json.c", "at column 8"),
        ("expect: json.a == ‘b’", "retype its quotes"),
        ("expect:\u{a0}json.a", "no-break space"),
        ("expect: json.a == $(POD_NAME)", "inside quotes"),
        ("expect: body == 0", "use json in place of body"),
        ("expect: body.state == 'a'", "write json.state"),
        ("expect: json.a.all(x, y > 0)", "y is not known"),
        ("expect: ! json.busy", "double quotes"),
        ("expect: json.a ? true : false", "double quotes"),
        ("expect: 'true'", "nothing is read"),
        ("expect:", "is empty"),
        (&deep, "does not parse"),
        (&chain, "split it"),
        (&long, "the most is 1024"),
        ("losses: body", "not a number"),
        ("for: 70", "write 70s"),
        ("timeout: 2h", "at most 1h"),
        ("tls: maybe", "neither true nor false"),
        ("headers: {Content-Length: 5}", "sets Content-Length itself"),
        ("headers: {a: \"b\\r\\nc: d\"}", "line break"),
        ("headers: [a]", "write a map"),
    ] {
        let error = read(&format!("- http: GET :1/\n  {second_line}\n"), Purpose::Check).unwrap_err();
        assert!(error.starts_with("line 2: ") && error.contains(fix), "{second_line}: {error}");
    }
    for (text, purpose, fix) in [
        ("- http: GET :wbe/", Purpose::Hook, "use one of: web"),
        ("- http: GET http://elsewhere:80/", Purpose::Hook, "no host"),
        ("- expect: status == 200", Purpose::Hook, "remove its dash"),
        ("- exec: ls | wc", Purpose::Hook, "no shell"),
        ("- exec: [ls -l]", Purpose::Hook, "commas"),
        ("- exec: []", Purpose::Hook, "is empty"),
        ("- signal: TSPT sidekiq", Purpose::Hook, "did you mean TSTP?"),
        ("- signal: TSTP sidekiq", Purpose::Check, "use it in a hook"),
        ("- {http: 'GET :1/', for: 1s}", Purpose::Hook, "belongs in drained-when"),
        ("- {http: 'GET :1/', unchanged: body}", Purpose::Check, "for: 60s"),
        ("- {exec: [ls], body: a}", Purpose::Check, "only with http"),
    ] {
        let error = read(text, purpose).unwrap_err();
        assert!(error.starts_with("line 1: ") && error.contains(fix), "{text}: {error}");
    }
    assert!(read("[]", Purpose::Check).unwrap_err().contains("empty"));
    assert!(read("# Nothing yet.", Purpose::Check).is_err());
}

#[test]
fn keys_that_cannot_work_together_are_refused() {
    let problems = |keys: &[(&str, &str)]| {
        let annotations = keys.iter().map(|&(key, text)| (key.to_owned(), text.to_owned())).collect();
        let problems =
            Settings::from_annotations(&annotations, &declared(), PodNetwork::default()).err().unwrap_or_default();
        problems.into_iter().map(|problem| problem.key).collect::<Vec<_>>()
    };
    assert!(problems(&[(INGEST_PORTS, "None"), (DRAINED_WHEN, CHECK)]).is_empty());
    assert_eq!(problems(&[(INGEST_PORTS, "none")]), [INGEST_PORTS]);
    assert_eq!(problems(&[(DRAINED_WHEN, CHECK)]), [INGEST_PORTS]);
    assert_eq!(problems(&[(INGEST_PORTS, "web"), (ON_CANCEL, "replace")]), [ON_CANCEL]);
    assert_eq!(problems(&[(ON_PREPARE, HOOK), (DRAINED_WHEN, "exit"), (ON_SEAL, "POST :1/")]), [ON_SEAL]);
    assert_eq!(problems(&[(ON_PREPARE, "- http: POST :9820/prepare-downscale")]), [ON_PREPARE]);
}

#[test]
fn a_value_stays_text_wherever_it_goes() {
    let value = "a/b?c=\"d\" $(V) é";
    let variables = Variables::from([("V".to_owned(), value.to_owned()), ("LINES".to_owned(), "a\r\nb: c".to_owned())]);
    let path = request("- http: GET :1/$(V)/$$(V)").path(&variables);
    assert_eq!(path.unwrap(), "/a%2Fb%3Fc%3D%22d%22%20%24%28V%29%20%C3%A9/$(V)");
    let body = request("- http: PUT :1/\n  body: {node: $(V)}").body(&variables).unwrap();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&body).unwrap(), serde_json::json!({"node": value}));
    let form = "- http: PUT :1/\n  body: a=$(LINES)\n  headers: {content-type: application/x-www-form-urlencoded}";
    assert_eq!(request(form).body(&variables).unwrap(), "a=a%0D%0Ab%3A%20c");
    assert!(request("- http: GET :1/\n  headers: {a: $(LINES)}").headers(&variables).unwrap_err().contains("LINES"));
    assert!(request("- http: GET :1/$(UNSET)").path(&variables).unwrap_err().contains("UNSET is not set"));
    assert!(request("- http: GET :1/a/$(V)").path(&Variables::from([("V".into(), "..".into())])).is_err());
}

#[test]
fn a_one_line_form_has_no_variables_and_stays_one_line_in_its_flag() {
    let mut rng = Rng::with_seed(21);
    let mut accepted = 0;
    for (key, text, flag) in [
        (
            ON_PREPARE,
            "POST :8080/flush?a=$(B)$$(c),\ndelete :web/a",
            "--on-prepare=POST :8080/flush?a=$(B)$$(c), DELETE :8080/a",
        ),
        (ON_PREPARE, "get http://localhost:1", "--on-prepare=GET :1/"),
        (DRAINED_WHEN, "GET :web/drained?a,b", "--drained-when=GET :8080/drained?a,b"),
        (DRAINED_WHEN, "metric :1/m q{a=\"b: $(c)\"}<=0.5", "--drained-when=metric :1/m q{a=\"b: $(c)\"} <= 0.5"),
    ] {
        let read = |text: &str| {
            let mut settings = HookSettings::default();
            settings.set(key, text, &declared()).map(|()| settings)
        };
        assert_eq!(read(text).unwrap().args(), [flag]);
        for _ in 0..5000 {
            let text = mutate(&mut rng, text);
            let is_one_line_form = text.trim_start().starts_with(char::is_alphabetic);
            let Some(settings) = read(&text).ok().filter(|_| is_one_line_form) else { continue };
            let flag = settings.args().concat();
            assert!(settings.variables().is_empty() && !flag.contains('\n'), "{text:?}");
            assert_eq!(read(flag.split_once('=').unwrap().1), Ok(settings), "{text:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 8000, "{accepted}");
}

/// The injector reads an annotation, and the sidecar reads the flag made from it. They must agree.
#[test]
fn whatever_the_long_form_may_say_survives_the_trip_through_a_flag() {
    let mut rng = Rng::with_seed(22);
    let odd = r#"[{exec: [a, "\N\L\P\x7f\_\ufeff \t\n", '']}, {http: 'PUT :1/a,b', body: {a: [1, "$(B)"]}}]"#;
    let mixed = "- metric :1/m,n q{a=\"b\"} < 1\n- GET :1/$(a),b\n- exec: [a]";
    let mut accepted = 0;
    for _ in 0..1200 {
        let (key, sample) =
            pick(&mut rng, &[(ON_SEAL, HOOK), (ON_SEAL, odd), (DRAINED_WHEN, CHECK), (DRAINED_WHEN, mixed)]);
        let text = mutate(&mut rng, sample);
        let (mut first, mut second) = (HookSettings::default(), HookSettings::default());
        match first.set(key, &text, &declared()) {
            Ok(()) => accepted += 1,
            Err(error) => assert!(error.len() < 1000 && !error.is_empty(), "{text:?}: {error}"),
        }
        for flag in first.args() {
            assert_eq!(second.set(key, flag.split_once('=').unwrap().1, &[]), Ok(()), "{flag}");
        }
        assert_eq!(first, second, "{text:?}");
    }
    assert!(accepted > 400);
}

#[test]
fn a_correction_keeps_the_conditions_that_could_not_be_tried() {
    let check = |text: &str| read(text, Purpose::Check).unwrap();
    let late = |path| format!("- http: GET :1/{path}\n  after-prepare: true");
    let (own, template) = (format!("- GET :1/typo\n{}", late("old")), format!("- GET :1/right\n{}", late("new")));
    assert_eq!(check(&own).corrected_by(&check(&template)), check(&format!("- GET :1/right\n{}", late("old"))));
    assert_eq!(check("GET :1/typo").corrected_by(&check(&template)), check(&template));
}
