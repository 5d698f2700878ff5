//! How the sidecar of a closed pod makes sure of a peer, before it sends it a byte of any write.
//!
//! It connects to the peer's gated port and sends a [`Question`]. An open sidecar answers with a line that names its pod
//! and its application's port, and the connection then carries the client's protocol. Any other sidecar hangs up.

use std::net::IpAddr;

/// No protocol starts like this, and an HTTP server that is no sidecar refuses it at once.
const QUESTION: &str = "\0drainwell/1 who is it?";
const ANSWER: &[u8] = b"\0drainwell/1 open ";
/// No question is longer.
pub const MAX_QUESTION: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question<'a> {
    Plain,
    /// The writes are this client's. The coordinator's pass shows that the asker may say so.
    For {
        client: IpAddr,
        pass: &'a str,
    },
}

impl<'a> Question<'a> {
    /// The asker waits for the answer, so a question is all that has arrived.
    pub fn read(received: &'a [u8]) -> Option<Self> {
        let rest = received.strip_prefix(QUESTION.as_bytes())?.strip_suffix(b"\r\n")?;
        if rest.is_empty() {
            return Some(Self::Plain);
        }
        let (client, pass) = str::from_utf8(rest).ok()?.strip_prefix(" for ")?.split_once(' ')?;
        Some(Self::For { client: client.parse().ok()?, pass })
    }

    pub fn to_bytes(self) -> Vec<u8> {
        match self {
            Self::Plain => format!("{QUESTION}\r\n").into(),
            Self::For { client, pass } => format!("{QUESTION} for {client} {pass}\r\n").into(),
        }
    }

    /// Takes the answer out of what the peer has sent so far. An application that speaks first may have bytes around it.
    pub fn take_answer(self, received: &mut Vec<u8>) -> Option<Answer> {
        let start = received.windows(ANSWER.len()).position(|window| window == ANSWER)?;
        let line = &received[start + ANSWER.len()..];
        let line = &line[..line.iter().position(|&byte| byte == b'\n')?];
        let (target, uid) = str::from_utf8(line).ok()?.split_once(' ')?;
        let answer = Answer { uid: uid.to_owned(), target: target.parse().ok()? };
        let end = start + ANSWER.len() + line.len();
        match self {
            Self::Plain => received.drain(start..=end),
            // What came earlier was said on a connection that the peer made before it knew the client's address.
            Self::For { .. } => received.drain(..=end),
        };
        Some(answer)
    }
}

/// Who has answered.
#[derive(Debug, PartialEq, Eq)]
pub struct Answer {
    pub uid: String,
    pub target: u16,
}

pub fn answer(uid: &str, target: u16) -> Vec<u8> {
    [ANSWER, format!("{target} {uid}\n").as_bytes()].concat()
}
