//! Moves the client of a stream that is a WebSocket or another tunnel, as `connections: move` does over HTTP/1.1.

use tokio::time::Instant;

use crate::proxy::tunnel::conversation::{Conversation, SILENCE};

pub struct Tunnel {
    pub conversation: Conversation,
    half_closed_at: Option<Instant>,
}

pub enum Step {
    /// Tell the client that the response is over.
    HalfClose,
    /// The client has been silent since, so tell the application that the request is over.
    End,
}

impl Tunnel {
    pub fn new(began: Instant) -> Self {
        Self { conversation: Conversation::new(began), half_closed_at: None }
    }

    /// When the next step is due, if the client must have been half-closed by `limit`.
    pub fn due_at(&self, limit: Instant) -> Instant {
        match self.half_closed_at {
            None => self.conversation.settles_at(true).map_or(limit, |at| at.min(limit)),
            Some(at) => at.max(self.conversation.last_spoken_at()) + SILENCE,
        }
    }

    pub fn step(&mut self, now: Instant) -> Step {
        if self.half_closed_at.replace(now).is_none() { Step::HalfClose } else { Step::End }
    }
}
