//! The last call to a pod, and its answer.

use drainwell_protocol::hooks::HookRequest;
use drainwell_protocol::status::Status;
use drainwell_protocol::token::Action;

use crate::Time;

/// It lives in memory only; a new leader asks again.
#[derive(Clone, Debug, PartialEq)]
pub struct LastCall {
    /// When the call ended.
    pub at: Time,
    pub action: Action,
    pub epoch: u64,
    /// What it was told beside the action.
    pub hook_request: HookRequest,
    /// The pod did as asked.
    pub accepted: bool,
    /// The pod's state, or why there is none.
    pub answer: Result<Status, String>,
    /// How many calls in a row were not accepted.
    pub failures: u32,
}

impl LastCall {
    /// The call that follows `last`. `answer` holds whether the pod did as asked, and its state.
    pub fn after(
        last: Option<&Self>,
        action: Action,
        epoch: u64,
        answer: Result<(bool, Status), String>,
        at: Time,
    ) -> Self {
        let accepted = matches!(answer, Ok((true, _)));
        let before = last.filter(|last| last.epoch == epoch).map_or(0, |last| last.failures);
        let failures = if accepted { 0 } else { before.saturating_add(1) };
        Self {
            at,
            action,
            epoch,
            hook_request: HookRequest::default(),
            accepted,
            answer: answer.map(|(_, status)| status),
            failures,
        }
    }
}
