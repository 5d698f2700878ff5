//! Plays any bytes from both ends of an HTTP/2 wire, in any pieces, while the pod closes.
//!
//! The input is a script. Each step is a letter, and those that take bytes give their number next.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use drainwell_protocol::settings::Routes;
use tokio::time::Instant;

use crate::proxy::http2::PREFACE;
use crate::proxy::http2::wire::connection::{Connection, Cut, End, Gatekeeper};
use crate::proxy::http2::wire::hpack::{Table, Text};
use crate::proxy::outgoing::Outgoing;
use crate::server_reading;

const SETTINGS: &[u8] = &[0, 0, 0, 4, 0, 0, 0, 0, 0];

#[derive(Default)]
struct Gate {
    routes: Routes,
    is_shut: bool,
    writes_admitted: Cell<usize>,
    permits: Rc<()>,
}

#[derive(Default)]
struct Run {
    connection: Connection<Rc<()>>,
    gate: Gate,
    /// For each end: all that it has sent, how much of that was taken, and what the other end has got.
    sent: [Vec<u8>; 2],
    taken: [usize; 2],
    received: [Vec<u8>; 2],
    is_lost: bool,
}

/// Returns how many writes the application was given.
pub fn play(mut script: &[u8]) -> usize {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let (mut run, mut now, mut writes_when_shut) = (Run::default(), *START, None);
    run.send(End::Client, &[PREFACE, SETTINGS].concat(), now);
    run.send(End::Application, SETTINGS, now);
    while let Some(step) = script.split_off_first().filter(|_| !run.is_lost) {
        match step {
            b'c' => run.send(End::Client, take(&mut script), now),
            b'a' => run.send(End::Application, take(&mut script), now),
            b'r' if run.gate.writes_admitted.get() == 0 && writes_when_shut.is_none() && run.taken[0] < 40 => {
                run.gate.routes = Routes::parse("/index.html, PUT /").expect("the routes are valid");
            }
            b'g' => run.connection.ask_to_leave(),
            b's' if !run.gate.is_shut => (run.gate.is_shut, writes_when_shut) = (true, Some(run.writes_received())),
            b'o' if run.gate.is_shut => run.connection.set_overdue(true),
            b't' if run.gate.is_shut => {
                now += Duration::from_secs(2);
                run.connection.move_tunnels(now, now);
                assert!(run.connection.tunnels_due_at(now).is_none_or(|due| due > now), "the timer would spin");
            }
            _ => {}
        }
        for end in [End::Client, End::Application] {
            run.send(end, &[], now);
        }
        if run.connection.is_untouched() {
            for end in 0..2 {
                assert!(run.received[end] == run.sent[end][..run.taken[end]], "an open pod has changed a frame");
            }
        }
    }
    let writes = run.writes_received();
    assert!(writes_when_shut.is_none_or(|before| writes == before), "a write has passed a shut gate");
    // After its own GOAWAY the application has promised to ignore the streams that the gate does not count.
    let may_have_left = run.sent[1].contains(&7);
    assert!(may_have_left || writes <= run.gate.writes_admitted.get(), "a write has passed without being counted");
    assert_eq!(Rc::strong_count(&run.gate.permits) - 1, run.connection.writes(), "a permit has no stream");
    writes
}

/// Where a full decoder can read a series of header blocks, the sidecar must find the same in them.
pub fn compare_tables(mut blocks: &[u8]) {
    let (mut table, mut decoder) = (Table::default(), server_reading::decoder());
    while !blocks.is_empty() {
        let block = take(&mut blocks);
        let (head, Ok(fields)) = (table.read(block), decoder.decode(block)) else { return };
        let values = |name| server_reading::values(&fields, name).collect::<Vec<_>>();
        let (methods, paths) = (values(":method"), values(":path"));
        let Ok(head) = head else {
            return assert!(methods.len() > 1 || paths.len() > 1, "{} is valid", block.escape_ascii());
        };
        assert_eq!(Vec::from_iter(head.method.as_ref().map(Text::bytes)), methods);
        assert_eq!(Vec::from_iter(head.path.as_ref().map(Text::bytes)), paths);
        assert_eq!(head.is_extended, !values(":protocol").is_empty());
    }
}

fn take<'a>(script: &mut &'a [u8]) -> &'a [u8] {
    let length = script.split_off_first().map_or(0, |&length| usize::from(length));
    script.split_off(..length.min(script.len())).unwrap_or_default()
}

impl Run {
    /// Offers the bytes as the relay does: after those that were left last time.
    fn send(&mut self, from: End, bytes: &[u8], now: Instant) {
        if self.is_lost {
            return;
        }
        let (end, mut out) = (from as usize, Outgoing::default());
        self.sent[end].extend_from_slice(bytes);
        let offered = &self.sent[end][self.taken[end]..];
        let (taken, followed) = self.connection.read(from, offered, &self.gate, now, &mut out);
        self.received[end].extend(out.parts(offered).concat());
        self.taken[end] += taken;
        self.is_lost = followed.is_err();
        self.connection.last_bytes_of = None;
    }

    fn writes_received(&self) -> usize {
        server_reading::writes(&self.received[End::Client as usize], &self.gate.routes)
    }
}

impl Gatekeeper for Gate {
    type Permit = Rc<()>;

    fn routes(&self) -> &Routes {
        &self.routes
    }

    fn takes_writes(&self) -> bool {
        !self.is_shut
    }

    fn moves_tunnels(&self) -> bool {
        true
    }

    fn admit(&self, is_write: bool) -> Option<Rc<()>> {
        self.writes_admitted.update(|count| count + usize::from(is_write));
        is_write.then(|| Rc::clone(&self.permits))
    }

    fn count_refusal(&self) {}

    fn count_response(&self, _: bool, _: u16, _: Option<u16>, _: Duration) {}

    fn stay_unsure(&self, _: Duration) {}

    fn report_cut(&self, _: Cut) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_really_sees_the_writes_that_pass() {
        let post = |stream: u8| [b'c', 12, 0, 0, 3, 1, 5, 0, 0, 0, stream, 0x83, 0x86, 0x84];
        assert_eq!(play(&[&post(1)[..], &post(3)].concat()), 2);
        assert_eq!(play(&[&post(1)[..], b"s", &post(3)].concat()), 1);
    }

    #[test]
    fn the_sidecar_reads_a_table_that_keeps_overflowing_as_a_full_decoder_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let (mut encoder, mut blocks) = (loona_hpack::Encoder::new(), Vec::new());
            for _ in 0..300 {
                // This encoder indexes only the fields whose names are new to its table.
                let name = [":path", ":PATH", ":Path", ":pAth"][rng.usize(..4)];
                let path = format!("/{}", "p".repeat(rng.usize(..3) * 40));
                let (noise, value) = (format!("x-{}", rng.u8(..)), "v".repeat(rng.usize(..100)));
                let block = encoder.encode([(name.as_bytes(), path.as_bytes()), (noise.as_bytes(), value.as_bytes())]);
                blocks.push(u8::try_from(block.len()).unwrap());
                blocks.extend(block);
            }
            compare_tables(&blocks);
        }
    }
}
