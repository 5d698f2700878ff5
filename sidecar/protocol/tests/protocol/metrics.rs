use drainwell_protocol::hooks::{Entries, Gatherer, Purpose, Reading, Secrets, Variables, Verdict};

use crate::noise::{mutate, pick};

fn check(condition: &str, page: &str) -> Reading {
    let check = Entries::parse(&format!("metric :1/metrics {condition}"), Purpose::Check, &[]).unwrap();
    let variables = Variables::default();
    let mut gatherer = Gatherer::new(check.iter(), &variables).unwrap();
    gatherer.feed(page.as_bytes());
    check[0].judge(&gatherer.finish(200, String::new()), &variables, &Secrets::default())
}

fn passes(condition: &str, page: &str) -> bool {
    check(condition, page).verdict == Verdict::Holds
}

#[test]
fn the_value_is_the_sum_of_exactly_the_matching_series() {
    let mut rng = fastrand::Rng::with_seed(5);
    let values = ["", "x", "x,y=\\\"z\\\"", "} 9", "a\\\\", "two\\nlines", "é"];
    for _ in 0..3000 {
        let (wanted, equal) = (pick(&mut rng, &values), rng.bool());
        let (mut page, mut sum) = (vec!["# TYPE q gauge".to_owned()], None);
        for _ in 0..rng.usize(..8) {
            let (name, label, value) =
                (pick(&mut rng, &["q", "q", "q_total", "qq"]), pick(&mut rng, &values), rng.i32(-5..50));
            let labels =
                if label.is_empty() && rng.bool() { String::new() } else { format!("{{b=\"x\",a=\"{label}\",}}") };
            page.push(format!("{name}{labels} {value}{}", pick(&mut rng, &["", ".0", "e0 1700000000000"])));
            if name == "q" && (label == wanted) == equal {
                *sum.get_or_insert(0) += value;
            }
        }
        let bound = rng.i32(0..60);
        let found = check(&format!("q{{a{}=\"{wanted}\"}} <= {bound}", if equal { "" } else { "!" }), &page.join("\n"));
        assert_eq!(found.verdict == Verdict::Holds, sum.is_some_and(|sum| sum <= bound), "{page:?}: {found:?}");
        assert!(
            found.detail.contains(&sum.map_or("unknown".to_owned(), |sum| format!("is {sum},"))),
            "{page:?}: {found:?}"
        );
    }
}

#[test]
fn each_operator_compares_as_written() {
    for (operator, results) in
        [("<", "100"), ("<=", "110"), ("==", "010"), ("=", "010"), ("!=", "101"), (">=", "011"), (">", "001")]
    {
        let found =
            [1, 2, 3].map(|value| if passes(&format!("q{operator}2"), &format!("q {value}")) { "1" } else { "0" });
        assert_eq!(found.concat(), results, "{operator}");
    }
}

#[test]
fn what_is_unknown_never_passes() {
    for page in
        ["", "<html>q 0</html>", "q NaN", "q 0\nq{a=\"b 7", "q 0\nq{a=\"b\"}", "q +Inf\nq{a=\"b\"} -Inf", "# q 0"]
    {
        for condition in ["q <= 0", "q != 5", "q >= 0"] {
            assert!(!passes(condition, page), "{condition} on {page:?}");
        }
    }
}

#[test]
fn no_page_panics() {
    let mut rng = fastrand::Rng::with_seed(6);
    let passed =
        (0..10_000).filter(|_| passes("q{a=\"b\"} < 9", &mutate(&mut rng, "q{a=\"b\",c=\"\\\"\"} 1 2"))).count();
    assert!((1..10_000).contains(&passed));
}
