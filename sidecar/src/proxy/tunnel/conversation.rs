//! What can be told of an opaque stream from who spoke when: whether it is quiet, owed a reply, or goes in turns.

use std::time::Duration;

use tokio::time::Instant;

/// A stream is quiet after a pause this long.
pub const QUIET: Duration = Duration::from_secs(1);
/// A client that stays silent this long after its half-close is taken to have finished.
pub const SILENCE: Duration = Duration::from_secs(1);
/// Every client has been half-closed this long after the gate shut.
const MOVE_LIMIT: Duration = Duration::from_secs(30);
/// A client that goes on this long after its first unanswered byte is not waiting for an answer.
const ONE_REQUEST: Duration = Duration::from_millis(200);
/// A TLS handshake takes up to three turns, whatever follows it.
const ENOUGH_TURNS: u8 = 4;

pub struct Conversation {
    speaker: Speaker,
    spoke_at: Instant,
    client_has_spoken: bool,
    replied: bool,
    /// How many of the client's last requests in a row were answered before the next.
    turns: u8,
    /// The longest pause inside the application's present reply.
    longest_pause: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Speaker {
    Nobody,
    Client { since: Instant },
    Application,
}

/// How long after the gate shuts every client has been half-closed. A short `write-grace` leaves it time to notice.
pub fn move_limit(grace: Option<Duration>) -> Duration {
    grace.map_or(MOVE_LIMIT, |grace| MOVE_LIMIT.min(grace / 2))
}

impl Conversation {
    pub fn new(now: Instant) -> Self {
        Self {
            speaker: Speaker::Nobody,
            spoke_at: now,
            client_has_spoken: false,
            replied: false,
            turns: 0,
            longest_pause: Duration::ZERO,
        }
    }

    pub fn client_spoke(&mut self, now: Instant) {
        match self.speaker {
            Speaker::Client { since } if now - since > ONE_REQUEST => self.turns = 0,
            Speaker::Client { .. } => {}
            Speaker::Nobody | Speaker::Application => self.speaker = Speaker::Client { since: now },
        }
        (self.spoke_at, self.client_has_spoken, self.longest_pause) = (now, true, Duration::ZERO);
    }

    pub fn application_spoke(&mut self, now: Instant) {
        match self.speaker {
            Speaker::Client { .. } => self.turns = self.turns.saturating_add(1),
            Speaker::Application => self.longest_pause = self.longest_pause.max(now - self.spoke_at),
            Speaker::Nobody => {}
        }
        (self.speaker, self.spoke_at, self.replied) = (Speaker::Application, now, true);
    }

    /// Somebody spoke when it was not their turn.
    pub fn break_turns(&mut self) {
        self.turns = 0;
    }

    /// Whether the application may still have bytes of the client's to deal with.
    pub fn may_be_unfinished(&self) -> bool {
        self.client_has_spoken && !self.is_between_turns()
    }

    pub fn last_spoken_at(&self) -> Instant {
        self.spoke_at
    }

    /// When the stream will be quiet and owed no reply, if nobody speaks. `port_replies` says that the application has
    /// replied to other clients, so that it will to this one's first request too.
    pub fn settles_at(&self, port_replies: bool) -> Option<Instant> {
        let owed = matches!(self.speaker, Speaker::Client { .. }) && (self.replied || port_replies);
        // A reply that comes in pieces is not over after one of its usual pauses.
        (!owed).then(|| self.spoke_at + QUIET.max(3 * self.longest_pause))
    }

    /// Whether the client waits for an answer to each request, and has had the last. Such a client repeats a request
    /// that gets none.
    pub fn is_between_turns(&self) -> bool {
        self.speaker == Speaker::Application && self.turns >= ENOUGH_TURNS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays `c` and `a` for the client's and the application's bytes, and `.` for 100 ms. Returns how many
    /// milliseconds after the end the stream settles, and whether it is between turns.
    fn play(script: &str, port_replies: bool) -> (Option<u128>, bool) {
        let mut now = Instant::now();
        let mut conversation = Conversation::new(now);
        for step in script.chars() {
            match step {
                'c' => conversation.client_spoke(now),
                'a' => conversation.application_spoke(now),
                _ => now += Duration::from_millis(100),
            }
        }
        (conversation.settles_at(port_replies).map(|at| (at - now).as_millis()), conversation.is_between_turns())
    }

    #[test]
    fn a_stream_is_owed_a_reply_if_the_application_replies_and_the_client_spoke_last() {
        assert_eq!(play("c.c.c", false).0, Some(1000));
        assert_eq!(play("cac", false).0, None);
        assert_eq!(play("c", true).0, None);
        assert_eq!(play("c...a..", true).0, Some(800));
        assert_eq!(play("", true).0, Some(1000));
    }

    #[test]
    fn a_reply_that_comes_slowly_is_given_longer() {
        assert_eq!(play("ca.........a", false).0, Some(2700));
        assert_eq!(play("ca.........aca", false).0, Some(1000));
    }

    #[test]
    fn only_a_client_that_waits_for_each_answer_goes_in_turns() {
        assert!(play("cac.....acc.caca", false).1);
        assert!(!play("cacaca", false).1, "a handshake");
        assert!(!play("cacacacac", false).1, "in the middle of a turn");
        assert!(!play(&"c.c.c.c.a".repeat(9), false).1, "a one-way sender under heartbeats");
    }

    #[test]
    fn every_client_is_moved_within_thirty_seconds_and_before_its_write_is_cut() {
        let seconds = |grace: Option<u64>| move_limit(grace.map(Duration::from_secs)).as_secs();
        assert_eq!([None, Some(300), Some(10)].map(seconds), [30, 30, 5]);
    }
}
