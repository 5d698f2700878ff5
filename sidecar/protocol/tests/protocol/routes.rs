use std::fmt::Write;

use drainwell_protocol::settings::Routes;
use fastrand::Rng;

use crate::noise::{mutate, pick};

/// Spells a path in another way that some server reads as the same.
fn respell(rng: &mut Rng, segments: &[String]) -> String {
    let mut path = pick(rng, &["", "", "http://host:80", "HTTP://[::1]"]).to_owned();
    for segment in segments {
        path += pick(rng, &["/", "/", "//", "/./", "/x/../", "/%2e/", "/x/%2E%2e/", "/%2f"]);
        for byte in segment.bytes() {
            let _ = match rng.u8(..6) {
                0 => write!(path, "%{byte:02x}"),
                1 => write!(path, "{}", char::from(byte.to_ascii_uppercase())),
                _ => write!(path, "{}", char::from(byte)),
            };
        }
        path += pick(rng, &["", "", "", ";v=1"]);
    }
    path + pick(rng, &["", "/", "/.", "?a=/../b", "#c"])
}

#[test]
fn every_spelling_of_a_route_matches_and_no_spelling_of_another_path_does() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..5000 {
        let word = |rng: &mut Rng| (0..rng.usize(2..6)).map(|_| rng.char('a'..='w')).collect::<String>();
        let mut segments: Vec<_> = (0..rng.usize(1..4)).map(|_| word(&mut rng)).collect();
        let (path, end) = (segments.join("/"), pick(&mut rng, &["", "/", "*", "/*"]));
        let routes = Routes::parse(&format!("put /zzz, POST /{path}{end}")).unwrap();
        if end.ends_with('*') && rng.bool() {
            segments.push(word(&mut rng));
        }
        let target = respell(&mut rng, &segments);
        assert!(routes.is_write("POST", target.as_bytes()), "{routes} let {target} through");
        assert!(!routes.is_write("GET", target.as_bytes()));

        segments[0].insert(0, 'y');
        let other = respell(&mut rng, &segments);
        assert!(!routes.is_write("POST", other.as_bytes()), "{routes} matched {other}");
    }
}

#[test]
fn with_no_routes_everything_but_reads_and_the_grpc_probe_is_a_write() {
    let routes = Routes::parse(" ,\n").unwrap();
    assert!(["POST", "PUT", "DELETE", "CONNECT", "get"].iter().all(|method| routes.is_write(method, b"/")));
    assert!(["GET", "HEAD", "OPTIONS"].iter().all(|method| !routes.is_write(method, b"/push")));
    assert!(!routes.is_write("POST", b"/grpc.health.v1.Health/Check"));
}

#[test]
fn the_root_and_the_wildcard_reach_as_far_as_they_say() {
    let matches = |routes: &str, target: &str| Routes::parse(routes).unwrap().is_write("POST", target.as_bytes());
    assert!(["/", "//", "/?a", "http://host"].iter().all(|target| matches("/", target)) && !matches("/", "/a"));
    assert!(["*", "/*", "POST *", "* /*"].iter().all(|routes| matches(routes, "/a/b") && matches(routes, "/")));
    assert!(matches("/a*", "/ab") && !matches("/a/*", "/ab") && !matches("/a", "/a/b"));
}

#[test]
fn no_target_panics() {
    let mut rng = Rng::with_seed(4);
    let routes = Routes::parse("/a/b, /c/*").unwrap();
    let matched =
        (0..20_000).filter(|_| routes.is_write("POST", mutate(&mut rng, "x://h/a/%2e./a/%62").as_bytes())).count();
    assert!((1..20_000).contains(&matched));
}

#[test]
fn a_path_is_a_write_whichever_segment_a_server_takes_to_stand_before_two_dots() {
    let routes = Routes::parse("/api/push").unwrap();
    for target in [
        "/api/;v=1/../push",
        "/api/x/;v=1/../push",
        "/a\\b/../api/push",
        "/api/a\\../push",
        "/api//../push",
        "/api/x//../push",
        "/api/x/..;/push",
        "/a%2fb/%2e%2E/api/push",
    ] {
        assert!(routes.is_write("POST", target.as_bytes()), "{target}");
    }
    assert!(!routes.is_write("POST", b"/api/x/y/../push"));
}
