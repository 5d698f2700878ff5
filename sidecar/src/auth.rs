//! Decides who a caller of the API is: the coordinator, somebody who needs no token, or nobody.

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;

use drainwell_protocol::machine::Call;
use drainwell_protocol::token::{self, Action, ExtraClaims, Pass, Verifier};
use http::{HeaderValue, StatusCode};

/// Why a caller is turned away.
#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error(
        "this call needs the coordinator's token; by hand, call from inside the pod or through kubectl port-forward"
    )]
    NoToken,
    #[error("this pod shares its node's network, so every call needs the coordinator's token; use kubectl drainwell")]
    SharedLoopback,
    #[error("only the coordinator closes a pod that it manages; to try a drain, use kubectl drainwell rehearse")]
    PrepareByHand,
    #[error("only the coordinator can seal, with its token")]
    SealByHand,
    #[error("the Authorization header is not a bearer token")]
    NotBearer,
    #[error("this sidecar was given no public key, so it accepts no token")]
    NoKey,
    #[error("the public key cannot be read: {0}")]
    KeyFile(#[from] std::io::Error),
    #[error(transparent)]
    Token(#[from] token::Error),
    #[error("the token is for another pod")]
    OtherPod,
    #[error("the token is for another action")]
    OtherAction,
}

impl Denied {
    pub fn status(&self) -> StatusCode {
        if matches!(self, Self::OtherPod | Self::OtherAction) {
            StatusCode::FORBIDDEN
        } else {
            StatusCode::UNAUTHORIZED
        }
    }
}

/// Who may read and cancel without a token, and prepare where no coordinator manages the pod.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trusted {
    Nobody,
    Loopback,
    Everybody,
}

pub struct Auth {
    uid: String,
    key_file: Option<PathBuf>,
    trusted: Trusted,
    key: RefCell<Option<Verifier>>,
}

impl Auth {
    pub fn new(uid: String, key_file: Option<PathBuf>, trusted: Trusted) -> Self {
        Self { uid, key_file, trusted, key: RefCell::new(None) }
    }

    pub fn identify(
        &self,
        peer: IpAddr,
        authorization: Option<&HeaderValue>,
        action: Action,
    ) -> Result<(Call, Option<ExtraClaims>), Denied> {
        let Some(authorization) = authorization else {
            return match (action, self.trusted) {
                (Action::Seal, _) => Err(Denied::SealByHand),
                (_, Trusted::Nobody) => Err(Denied::SharedLoopback),
                (_, Trusted::Loopback) if !is_local(peer) => Err(Denied::NoToken),
                // An application that fetches its users' URLs could be made to close itself, and nobody would know.
                (Action::Prepare, Trusted::Loopback) if self.key_file.is_some() => Err(Denied::PrepareByHand),
                (_, Trusted::Loopback | Trusted::Everybody) => Ok((Call::ByHand(action), None)),
            };
        };
        let parts = authorization.to_str().ok().and_then(|text| text.split_once(' '));
        let (_, token) = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(Denied::NotBearer)?;
        match self.verify(|key| key.verify_with(token.trim()))? {
            (claims, _) if claims.uid != self.uid => Err(Denied::OtherPod),
            (claims, _) if claims.action != action => Err(Denied::OtherAction),
            (claims, extra_claims) => Ok((Call::Signed(claims), extra_claims)),
        }
    }

    /// The address of the closed pod that the coordinator has allowed to forward writes to this one.
    pub fn holder_of(&self, pass: &str) -> Result<IpAddr, Denied> {
        let Pass { to, from } = self.verify(|key| key.verify_pass(pass))?;
        if to == self.uid { Ok(from) } else { Err(Denied::OtherPod) }
    }

    fn verify<T>(&self, read: impl Fn(&Verifier) -> Result<T, token::Error>) -> Result<T, Denied> {
        if let Some(Ok(message)) = self.key.borrow().as_ref().map(&read) {
            return Ok(message);
        }
        // The coordinator may have replaced its key. The file is a few bytes in the page cache.
        let mut text = String::new();
        File::open(self.key_file.as_ref().ok_or(Denied::NoKey)?)?.take(1024).read_to_string(&mut text)?;
        Ok(read(self.key.borrow_mut().insert(Verifier::from_public_key(&text)?))?)
    }
}

/// Not all of 127.0.0.0/8: Istio delivers remote calls from 127.0.0.6.
fn is_local(peer: IpAddr) -> bool {
    let peer = peer.to_canonical();
    peer == Ipv4Addr::LOCALHOST || peer == Ipv6Addr::LOCALHOST
}
