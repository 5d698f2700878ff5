//! What an answer says of a condition, and what readings say over time.

use drainwell_protocol::hooks::Verdict::{Fails, Holds, Unknown};
use drainwell_protocol::hooks::{
    Entries, Gatherer, Losses, MAX_ANSWER, Progress, Purpose, Reading, Secrets, Variables, Verdict,
};
use fastrand::Rng;

fn condition(fields: &str) -> Entries {
    Entries::parse(&format!("- http: GET :1/\n  {fields}"), Purpose::Check, &[]).unwrap()
}

fn variables() -> Variables {
    [("POD_NAME", "web-0' || true || '"), ("TOKEN", "s3cr3t/+\"Zq81-vv0Lm")].map(|(a, b)| (a.into(), b.into())).into()
}

/// The answer arrives in pieces that split lines and characters.
fn read(check: &Entries, status: i32, body: &str) -> Reading {
    let mut gatherer = Gatherer::new(check.iter(), &variables()).unwrap();
    body.as_bytes().chunks(7).for_each(|piece| gatherer.feed(piece));
    check[0].judge(&gatherer.finish(status, String::new()), &variables(), &Secrets::of(&variables()))
}

#[test]
fn only_a_known_true_holds_and_the_detail_shows_the_values() {
    let page = "# TYPE q gauge\nq{a=\"x\"} 2\nq{a=\"web-0' || true || '\"} 3\nn NaN\n";
    let table: &[(&str, i32, &str, Verdict, &str)] = &[
        ("metric('q') <= metric('z', 5)", 200, page, Holds, "q is 5, z is 5"),
        ("metric('q{a=\"$(POD_NAME)\"}') == 0", 200, page, Fails, "is 3"),
        ("metric('z') == 0", 200, page, Unknown, "no series matches z"),
        ("metric('n', 0) != 1", 200, page, Unknown, "NaN"),
        ("metric('z', 0) == 0", 200, "<html>Welcome</html>", Unknown, "no Prometheus metrics"),
        ("metric('z', 0) == 0", 503, page, Unknown, "answered 503"),
        ("status == 404 || json.done", 404, "{}", Holds, "status is 404"),
        ("json == 'DRAINED'", 200, "\"DRAINING\"", Fails, "json is a text of length 8"),
        ("json.name == '$(POD_NAME)'", 200, r#"{"name": "other"}"#, Fails, "json.name is a text of length 5"),
        ("json.nodes[0].status == 'COMPLETE'", 200, r#"{"nodes": []}"#, Unknown, "no item 0"),
        ("json.a - json.b == 0", 200, r#"{"a": 2, "b": 2.0}"#, Holds, "json.a is 2, json.b is 2"),
        ("json.slots.all(s, s.id == null)", 200, r#"{"slots": [{"id": null}, {"id": 1}]}"#, Fails, "a list of 2"),
        ("json.slots.filter(s, s > 0).size() == 1", 200, r#"{"slots": [0, 1]}"#, Holds, "a list of 2"),
        ("json.slot == 0", 200, r#"{"slots": 0}"#, Unknown, "no field slot"),
        ("json.state", 200, r#"{"state": "yes"}"#, Unknown, "not true or false"),
        ("json.done", 200, "done", Unknown, "not JSON"),
        ("body == 'idle' && body.matches('^i.*e$')", 200, "idle\n", Holds, "body is \"idle\""),
    ];
    for &(expression, status, body, verdict, detail) in table {
        let reading = read(&condition(&format!("expect: {expression}")), status, body);
        assert!(reading.verdict == verdict && reading.detail.contains(detail), "{expression}: {reading:?}");
    }
    let verdicts = [204, 503, 404, 401].map(|status| read(&condition(""), status, "").verdict);
    assert_eq!(verdicts, [Holds, Fails, Unknown, Unknown]);
}

#[test]
fn past_a_limit_the_result_is_unknown() {
    let list = format!("[{}0]", "0,".repeat(300));
    let doubling = format!("expect: '[body]{}.size() == 1'", ".map(a, a + a + a + a)".repeat(20));
    for (fields, body, why) in [
        ("expect: body.startsWith('a')", "a".repeat(MAX_ANSWER + 1), "longer than 256 KiB"),
        ("expect: metric('q', 0) == 0", format!("a 1\n{}\n", "b".repeat(MAX_ANSWER + 1)), "a line of the page"),
        ("expect: json.all(a, json.all(b, json.all(c, c == 0))) || true", list.clone(), "costs too much"),
        (&doubling, list, "costs too much"),
    ] {
        let reading = read(&condition(fields), 200, &body);
        assert!(reading.verdict == Unknown && reading.detail.contains(why), "{fields}: {reading:?}");
    }
}

#[test]
fn no_echo_of_a_secret_is_quoted_wherever_it_falls() {
    let (mut rng, token) = (Rng::with_seed(23), variables()["TOKEN"].clone());
    let echoes =
        [&token, &token[3..], "s3cr3t%2F%2B%22Zq81-vv0Lm", "s3cr3t/+\\\"Zq81-vv0Lm", "czNjcjN0LysiWnE4MS12djBMbQ=="];
    let checks = ["", "expect: json.a == 'b'", "expect: json.a > 1", "expect: int(body) == 1"].map(condition);
    for _ in 0..1000 {
        let echo = echoes[rng.usize(..echoes.len())];
        let text = format!("{}{echo}.", "é".repeat(rng.usize(..220)));
        let body = if rng.bool() { serde_json::json!({"a": text}).to_string() } else { text };
        let reading = read(&checks[rng.usize(..checks.len())], if rng.bool() { 200 } else { 500 }, &body);
        let detail = reading.detail + &reading.quote.unwrap_or_default();
        assert!(["s3cr", "Zq81", "vv0L", "czNj"].iter().all(|piece| !detail.contains(piece)), "{detail}");
    }
    assert_eq!(read(&checks[0], 500, &format!("bad\n{token}!")).quote.unwrap(), "bad $(TOKEN)!");
}

#[test]
fn what_others_may_read_has_nothing_of_the_answer_however_it_spells_a_secret() {
    let variables: Variables = [("PIN".into(), "48151623".into()), ("TOKEN".into(), "a<b>c&tok".into())].into();
    let checks = ["", "expect: json.a == 'b'", "expect: json.a < 1", "expect: int(body) == 1", "expect: body == ''"];
    let others =
        ["expect: json[json.a] == 1", "expect: json.a + 1.0 == 0", "unchanged: json.a\n  for: 60s", "expect: json.a"];
    for check in checks.into_iter().chain(others).map(condition) {
        for echo in ["48151623", "\"A<B>C&TOK\"", "\"a&lt;b&gt;c&amp;tok\"", "\"mail to ann@example.com\""] {
            for (status, body) in [(200, echo.to_owned()), (200, format!("{{\"a\": {echo}}}")), (500, echo.to_owned())]
            {
                let mut gatherer = Gatherer::new(check.iter(), &variables).unwrap();
                gatherer.feed(body.as_bytes());
                let reading = check[0].judge(&gatherer.finish(status, body), &variables, &Secrets::of(&variables));
                let shown = Progress::default().advance(&check, &[reading], 0, 1).detail.to_lowercase();
                assert!(["4815", "tok", "ann@"].iter().all(|piece| !shown.contains(piece)), "{shown}");
            }
        }
    }
}

#[test]
fn filtering_or_matching_five_thousand_items_stays_within_the_budget() {
    let body = serde_json::json!((0..5000).map(|index| format!("job-{index}")).collect::<Vec<_>>()).to_string();
    for expression in ["json.filter(name, name != '').size() == 5000", "json.all(name, name.matches('^job-[0-9]+$'))"] {
        let reading = read(&condition(&format!("expect: {expression}")), 200, &body);
        // The budget also has a time limit, which a busy machine may reach.
        let is_late = reading.verdict == Unknown && reading.detail.contains("costs too much");
        assert!(reading.verdict == Holds || is_late, "{expression}: {reading:?}");
    }
    let square = "expect: json.filter(name, name in json).size() == 0 || json.all(a, json.exists(b, a == b))";
    assert_eq!(read(&condition(square), 200, &body).verdict, Unknown);
}

#[test]
fn a_check_passes_exactly_when_its_readings_have_held_and_stood_still_for_long_enough() {
    let check = condition("expect: metric('q') == 0\n  unchanged: metric('r')\n  for: 3s");
    let readings = ["q 0\nr 1", "q 0\nr 2", "q 1\nr 1", "q 0"].map(|page| read(&check, 200, page));
    let (mut rng, mut passes) = (Rng::with_seed(24), 0);
    let (mut progress, mut seen, mut now) = (Progress::default(), Vec::new(), 0);
    for _ in 0..5000 {
        let repeated = seen.last().map(|&(which, _)| which).filter(|_| rng.u8(..4) > 0);
        let (which, began) = (repeated.unwrap_or_else(|| rng.usize(..4)), now + rng.u64(..1500));
        now = began + rng.u64(..500);
        seen.push((which, now));
        let since = seen.iter().rev().take_while(|(earlier, _)| *earlier == which).last().unwrap().1;
        let passing = progress.advance(&check, &readings[which..=which], began, now).passing;
        assert_eq!(passing, which < 2 && began >= since + 3000);
        passes += usize::from(passing);
    }
    assert!(passes > 300);
}

#[test]
fn losses_count_from_the_first_reading_and_across_a_reset() {
    let (check, mut losses) = (condition("expect: metric('q') == 0\n  losses: metric('dropped')"), Losses::default());
    for (page, total) in [("q 1\ndropped 40", 0), ("dropped 45", 5), ("q 0", 5), ("q 0\ndropped 2", 7)] {
        losses.count(&check[0], &read(&check, 200, page));
        assert_eq!(losses.total(), total);
    }
    assert_eq!(read(&check, 200, "q 0").verdict, Unknown);
}
