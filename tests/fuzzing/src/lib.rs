//! What each fuzz target checks of one input. `tests/fuzz` runs them, and the test below replays their seeds.

mod framing;
mod hyper_reading;
mod server_reading;
mod wire;

/// The sidecar is a program, so its parsers are compiled in from their files, under the paths that they use.
#[expect(dead_code, reason = "only the parsers are used")]
#[path = "../../../sidecar/src/proxy"]
mod proxy {
    use std::time::Duration;

    pub const MAX_HEAD: usize = 64 * 1024;
    pub const SETTLE: Duration = Duration::ZERO;
    pub const RESET_WAIT: Duration = Duration::ZERO;

    pub mod outgoing;
    pub mod respond;
    pub mod http1 {
        pub mod body;
        pub mod head;
    }
    pub mod http2 {
        pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

        pub mod request;
        pub mod tunnel;
        pub mod closed {
            pub mod authority;
        }
        pub mod wire {
            pub mod connection;
            pub mod frames;
            pub mod hpack;
            pub mod leaving;
        }
    }
    pub mod tunnel {
        pub mod conversation;
    }
    pub mod upstream {
        pub mod greeting;
    }
}

use std::sync::LazyLock;

use drainwell_protocol::hooks::{Entries, Gatherer, Purpose, Secrets, Variables};
use drainwell_protocol::settings::Routes;
use drainwell_protocol::token::{Signer, Verifier};

use crate::proxy::http2::closed::authority::AuthorityMender;
use crate::proxy::upstream::greeting::Question;

/// The sidecar and hyper must agree on where a request or a response ends.
pub fn http1(input: &[u8]) {
    if input.starts_with(b"HTTP/") { framing::response(input) } else { framing::request(input) }
}

/// An open pod changes no frame, no write passes a shut gate, and header blocks are read as a full decoder reads them.
pub fn http2(input: &[u8]) {
    match input {
        [b'h', blocks @ ..] => wire::compare_tables(blocks),
        script => drop(wire::play(script)),
    }
}

/// A target that the reading of RFC 3986 takes to the listed route is a write, with or without percent-decoding.
pub fn routes(target: &[u8]) {
    static ROUTES: LazyLock<Routes> = LazyLock::new(|| Routes::parse("/a/b").expect("the route is valid"));
    let is_write = ROUTES.is_write("POST", target);
    let path = target.split(|byte| matches!(byte, b'?' | b'#')).next().unwrap_or_default();
    let Some(path) = path.strip_prefix(b"/") else { return };
    let mut segments = Vec::new();
    for segment in path.split(|&byte| byte == b'/') {
        match segment {
            b"." | b"%2e" => {}
            b".." | b"%2e%2e" | b".%2e" | b"%2e." => drop(segments.pop()),
            b"%61" => segments.push(&b"a"[..]),
            _ => segments.push(segment),
        }
    }
    assert!(is_write || segments != [b"a", b"b"], "{} passes the gate", target.escape_ascii());
}

/// Tokens, a peer's greeting, an HTTP/2 client's `:authority`, and the application's answer to a check.
pub fn messages(input: &[u8]) {
    static KEY: LazyLock<Verifier> = LazyLock::new(|| {
        let signer = Signer::generate().and_then(|key| Signer::from_pkcs8(&key)).expect("a key can be made");
        Verifier::from_public_key(&signer.public_key()).expect("its public half can be read")
    });
    assert!(KEY.verify(&String::from_utf8_lossy(input)).is_err(), "a token that nobody signed is accepted");

    let mut rest = input.to_vec();
    match Question::Plain.take_answer(&mut rest) {
        Some(answer) => assert!(rest.len() + answer.uid.len() < input.len()),
        None => assert_eq!(rest, input, "bytes of the peer's application are lost"),
    }

    if let Some(question) = Question::read(input) {
        assert_eq!(Question::read(&question.to_bytes()), Some(question));
    }

    let in_pieces = input.len() % 7 + 1;
    let mended = mend(input, usize::MAX);
    assert_eq!(mended, mend(input, in_pieces), "the mending depends on how the frames arrive");
    assert!(input.iter().zip(mended).all(|(&old, new)| old == new || (b":[]".contains(&old) && new == b'_')));
    assert_eq!(judge(input, usize::MAX), judge(input, in_pieces), "the verdict depends on how the page arrives");
}

fn mend(frames: &[u8], piece: usize) -> Vec<u8> {
    let (mut frames, mut mender) = (frames.to_vec(), AuthorityMender::default());
    frames.chunks_mut(piece).for_each(|piece| mender.mend(piece));
    frames
}

fn judge(page: &[u8], piece: usize) -> String {
    static CHECK: LazyLock<Entries> = LazyLock::new(|| {
        Entries::parse(r#"metric :1/metrics queue{a="b",c!="d"} <= 0"#, Purpose::Check, &[])
            .expect("the check is valid")
    });
    let variables = Variables::default();
    let mut gatherer = Gatherer::new(CHECK.iter(), &variables).expect("the check has no variables");
    page.chunks(piece).for_each(|piece| gatherer.feed(piece));
    format!("{:?}", CHECK[0].judge(&gatherer.finish(200, String::new()), &variables, &Secrets::default()))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    /// The seeds hold what the fuzzers have found, too.
    #[test]
    fn each_seed_and_seeded_changes_of_it_pass_their_target() {
        let mut rng = fastrand::Rng::with_seed(1);
        let targets = [super::http1, super::http2, super::routes, super::messages];
        for (name, target) in ["http1", "http2", "routes", "messages"].into_iter().zip(targets) {
            let seeds = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name)).unwrap();
            let seeds: Vec<_> = seeds.map(|seed| std::fs::read(seed.unwrap().path()).unwrap()).collect();
            assert!(seeds.len() >= 2, "{name} has no seeds");
            for seed in seeds {
                target(&seed);
                for _ in 0..200 {
                    let mut changed = seed.clone();
                    changed[rng.usize(..seed.len())] = seed[rng.usize(..seed.len())];
                    target(&changed);
                }
            }
        }
    }
}
