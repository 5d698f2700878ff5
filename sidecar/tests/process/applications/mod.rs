//! The long form of hooks and checks, against stand-ins for the applications that need it.

mod checks;
#[cfg(target_os = "linux")]
mod commands;
mod corrections;
mod lifecycle;
mod stand_in;

use std::sync::atomic::{AtomicU64, Ordering};

use drainwell_protocol::hooks::HookRequest;
use drainwell_protocol::status::State;
use drainwell_protocol::token::{Action, ExtraClaims};
use stand_in::StandIn;

use crate::rig::{Client, Reply, Sidecar, wait};

/// A token with this hook request, numbered after all earlier ones.
fn token(sidecar: &Sidecar, action: Action, epoch: u64, request_hooks: impl FnOnce(&mut HookRequest)) -> String {
    static NUMBER: AtomicU64 = AtomicU64::new(1);
    let mut extra_claims = ExtraClaims { number: NUMBER.fetch_add(1, Ordering::Relaxed), ..ExtraClaims::default() };
    request_hooks(&mut extra_claims.hooks);
    sidecar.signer.sign_with(&Sidecar::claims(action, epoch), Some(&extra_claims))
}

fn request_hooks(sidecar: &Sidecar, action: Action, epoch: u64, request_hooks: impl FnOnce(&mut HookRequest)) -> Reply {
    Sidecar::present(Client::to(sidecar.admin), action, &token(sidecar, action, epoch, request_hooks))
}

fn prepare(sidecar: &Sidecar) {
    sidecar.signed(Action::Prepare, 1);
    sidecar.wait_for(State::Draining);
}

/// Waits until the check fails with these words, and sees a seal refused.
#[track_caller]
fn assert_held(sidecar: &Sidecar, detail: &str) {
    wait(detail, || sidecar.status().check.is_some_and(|check| !check.passing && check.detail.contains(detail)));
    assert_ne!(sidecar.signed(Action::Seal, 1).code, 200);
    assert_eq!(sidecar.status().state, State::Draining);
}

#[track_caller]
fn assert_seals(sidecar: &Sidecar) {
    wait("a seal is accepted", || sidecar.signed(Action::Seal, 1).code == 200);
}

#[track_caller]
fn wait_for_problem(sidecar: &Sidecar, words: &str) {
    wait(words, || sidecar.status().problem.is_some_and(|problem| problem.contains(words)));
}
