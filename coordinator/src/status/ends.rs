//! Announces the end of a pod, and counts it.

use drainwell_core::{End, Outcome};

use super::events::Note;
use super::{Reporter, Subject};
use crate::k8s::Error;

impl Reporter {
    /// Succeeds only once the Warning for a possible loss has been written, or never can be.
    pub async fn end(&self, subject: &Subject, end: &End) -> Result<(), Error> {
        let text = format!("{} {}", end.pod, end.message);
        let warn = async |reason| {
            let _permit = self.limiter.acquire().await;
            self.events.write_now(&self.api, subject, &Note::warning(reason, text.clone())).await
        };
        match end.outcome {
            Outcome::Ungated => warn("Ungated").await?,
            Outcome::Forced => warn("Forced").await?,
            Outcome::Lossy => warn("Lossy").await?,
            Outcome::OutOfTime => warn("OutOfTime").await?,
            Outcome::Vanished => warn("Vanished").await?,
            Outcome::Unknown => warn("Unknown").await?,
            Outcome::DrainedOnDeletion => self.events.send(subject, Note::normal("DrainedOnDeletion", text)),
            // A pod that was released has had its Event.
            Outcome::Drained
            | Outcome::NeverStarted
            | Outcome::Empty
            | Outcome::NoWrites
            | Outcome::Exempt
            | Outcome::Other => {
                self.events.send(subject, Note::routine("Ended", text));
            }
        }
        self.metrics.removed(&subject.key, end.outcome);
        Ok(())
    }
}
