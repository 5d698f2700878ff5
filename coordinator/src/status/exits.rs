//! Counts each managed pod that ends, once, and warns of those that were not done draining.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use drainwell_core::Time;
use drainwell_core::verdict::{self, Exit};

use super::events::Note;
use super::{Reporter, Subject, drain_status};
use crate::cache::NamespaceCache;
use crate::drain::DrainStatus;

/// Longer than a watch or a status can lag behind.
const REMEMBERED: Duration = Duration::from_secs(600);

/// When each pod was counted, by its UID. A watch and a stored status may both tell of the same end.
#[derive(Default)]
pub(super) struct Counted(Mutex<HashMap<String, Time>>);

impl Counted {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Time>> {
        self.0.lock().expect("a panic ends the process")
    }

    pub fn tidy(&self, now: Time) {
        self.lock().retain(|_, at| now < *at + REMEMBERED);
    }
}

impl Reporter {
    pub fn exit(&self, subject: &Subject, pod: &str, uid: &str, exit: Exit) {
        if self.counted.lock().insert(uid.to_owned(), self.clock.now()).is_some() {
            return;
        }
        self.metrics.removed(&subject.key, exit);
        if let Some(note) = note(pod, exit) {
            self.events.send(subject, note);
        }
    }

    /// Finds the pods that went while no coordinator was leading, and that no coordinator can have released.
    /// They are looked for in the whole namespace, since a workload that was just made again has not adopted its own yet.
    pub fn missed_exits(&self, subject: &Subject, objects: &NamespaceCache, stored: &DrainStatus) {
        for entry in drain_status::unfinished(stored, self.clock.now()) {
            let pod = objects.pod(&entry.pod).map(|facts| &facts.pod).filter(|pod| pod.object_version.uid == entry.uid);
            let exit = match pod {
                Some(pod) if pod.is_active() || pod.release().is_some() || pod.awaits_deletion_outcome() => continue,
                Some(pod) if pod.deletion.report.is_some() || pod.completed => {
                    verdict::exit_without_workload(pod, true)
                }
                Some(_) | None => Exit::Vanished,
            };
            self.exit(subject, &entry.pod, &entry.uid, exit);
        }
    }
}

/// A released pod has had its Event.
fn note(pod: &str, exit: Exit) -> Option<Note> {
    const MAY_BE_LOST: &str = "what it still held may be lost";
    Some(match exit {
        Exit::Released(_) | Exit::Lossy | Exit::Ordinary => return None,
        Exit::DrainedOnDeletion => {
            Note::normal("DrainedOnDeletion", format!("{pod} was deleted, and drained before it was stopped"))
        }
        Exit::LossyOnDeletion { lost, writes_cut } => Note::warning(
            "Lossy",
            format!("{pod} was deleted and drained, but its losses rose by {lost} and {writes_cut} writes were cut"),
        ),
        Exit::OutOfTime(unfinished) => Note::warning(
            "OutOfTime",
            format!("{pod} was deleted, and stopped before {}; {MAY_BE_LOST}", unfinished.describe()),
        ),
        Exit::Vanished => {
            Note::warning("Vanished", format!("{pod} went away before its drain was over; {MAY_BE_LOST}"))
        }
    })
}
