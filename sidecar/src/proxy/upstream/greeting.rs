//! How the sidecar of a closed pod makes sure of a peer, before it sends it a byte of any write.
//!
//! It connects to the peer's gated port and sends [`QUESTION`]. An open sidecar answers with a line that names its pod
//! and its application's port, and the connection then carries the client's protocol. Any other sidecar hangs up.

/// No protocol starts like this, and an HTTP server that is no sidecar refuses it at once.
pub const QUESTION: &[u8; 25] = b"\0drainwell/1 who is it?\r\n";
const ANSWER: &[u8] = b"\0drainwell/1 open ";

/// Who has answered.
#[derive(Debug, PartialEq, Eq)]
pub struct Answer {
    pub uid: String,
    pub target: u16,
}

pub fn answer(uid: &str, target: u16) -> Vec<u8> {
    [ANSWER, format!("{target} {uid}\n").as_bytes()].concat()
}

/// Takes the answer out of what the peer has sent so far. An application that speaks first may have bytes around it.
pub fn take_answer(received: &mut Vec<u8>) -> Option<Answer> {
    let start = received.windows(ANSWER.len()).position(|window| window == ANSWER)?;
    let line = &received[start + ANSWER.len()..];
    let line = &line[..line.iter().position(|&byte| byte == b'\n')?];
    let (target, uid) = str::from_utf8(line).ok()?.split_once(' ')?;
    let answer = Answer { uid: uid.to_owned(), target: target.parse().ok()? };
    let end = start + ANSWER.len() + line.len();
    received.drain(start..=end);
    Some(answer)
}
