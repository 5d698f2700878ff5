//! The signed token that each call from the coordinator carries: `v1.<claims>.<signature>`.
//!
//! A [`Pass`] is signed with the same key, as `p1.<pass>.<signature>`. The signature covers the prefix, so neither can
//! be made into the other.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use ring::rand::SystemRandom;
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::hooks::HookRequest;

const TOKEN_PREFIX: &str = "v1.";
const PASS_PREFIX: &str = "p1.";
/// The longest token that is looked at, in bytes. A correction fits, once escaped and encoded.
pub const MAX_LEN: usize = 15 * 1024;

/// What a token allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Status,
    Prepare,
    Seal,
    Cancel,
}

/// What the coordinator signs. With its [`ExtraClaims`] it is the whole message, so calls have no body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    /// The one pod that may act on it.
    pub uid: String,
    pub epoch: u64,
    pub action: Action,
    /// How long ingest must have been stopped before a seal.
    pub delay_ms: u64,
    /// How often the application has restarted.
    pub restarts: u32,
    /// Whether the pod is to be not Ready while it is closed.
    pub held: bool,
}

/// What the coordinator tells a sidecar along with any call. Sidecars that do not know a field ignore it.
///
/// Tokens never expire, so a sidecar takes these only if their number is higher than the last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExtraClaims {
    pub number: u64,
    /// The open pods that late writes may be forwarded to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<Peer>,
    #[serde(skip_serializing_if = "HookRequest::is_empty")]
    pub hooks: HookRequest,
}

/// Another pod of the same workload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// Addresses are reused, so whoever answers at `ip` has to say this before it is sent a write.
    pub uid: String,
    pub ip: IpAddr,
    /// A signed [`Pass`], if the peer shows its application each client's address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pass: Option<String>,
}

/// Lets a closed pod tell a peer whose write it forwards. Without one, any client could claim any address.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pass {
    /// The UID of the one peer that may accept it.
    pub to: String,
    /// The closed pod's address, which the connection must come from.
    pub from: IpAddr,
}

/// The JSON inside a token.
#[derive(Serialize, Deserialize)]
struct Message<C, A> {
    #[serde(flatten)]
    claims: C,
    #[serde(rename = "attachment", skip_serializing_if = "Option::is_none")]
    extra_claims: Option<A>,
}

/// Why a key or a token is unusable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the system gave no randomness for a signing key")]
    Generate,
    #[error("the signing key is not an Ed25519 key in PKCS#8 form")]
    SigningKey,
    #[error("the public key is not 32 bytes in base64")]
    PublicKey,
    #[error("the token is not a Drainwell token of version 1")]
    Malformed,
    #[error("the token was not signed with the key that this pod trusts")]
    Signature,
}

/// The coordinator's half of the key.
#[derive(Debug)]
pub struct Signer(Ed25519KeyPair);

impl Signer {
    /// Makes a new key, in PKCS#8 form.
    pub fn generate() -> Result<Vec<u8>, Error> {
        let document = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).map_err(|_| Error::Generate)?;
        Ok(document.as_ref().to_vec())
    }

    /// Reads a key from [`Signer::generate`], or one that OpenSSL made.
    pub fn from_pkcs8(der: &[u8]) -> Result<Self, Error> {
        Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).map(Self).map_err(|_| Error::SigningKey)
    }

    /// The text of the `public-key` annotation.
    pub fn public_key(&self) -> String {
        STANDARD.encode(self.0.public_key())
    }

    pub fn sign(&self, claims: &Claims) -> String {
        self.sign_with(claims, None)
    }

    pub fn sign_with(&self, claims: &Claims, extra_claims: Option<&ExtraClaims>) -> String {
        self.encode(TOKEN_PREFIX, &Message { claims, extra_claims })
    }

    /// The text has no whitespace, so it fits in a line of words.
    pub fn sign_pass(&self, pass: &Pass) -> String {
        self.encode(PASS_PREFIX, pass)
    }

    fn encode(&self, prefix: &str, content: &impl Serialize) -> String {
        let json = serde_json::to_vec(content).expect("what is signed is plain data");
        let signed = format!("{prefix}{}", URL_SAFE_NO_PAD.encode(json));
        let signature = URL_SAFE_NO_PAD.encode(self.0.sign(signed.as_bytes()));
        format!("{signed}.{signature}")
    }
}

/// The sidecar's half of the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verifier([u8; 32]);

impl Verifier {
    /// Reads the text of the `public-key` annotation.
    pub fn from_public_key(text: &str) -> Result<Self, Error> {
        let bytes = STANDARD.decode(text.trim()).map_err(|_| Error::PublicKey)?;
        bytes.try_into().map(Self).map_err(|_| Error::PublicKey)
    }

    /// Returns the claims if the signature holds. The caller still has to compare their UID and action.
    pub fn verify(&self, token: &str) -> Result<Claims, Error> {
        self.verify_with(token).map(|(claims, _)| claims)
    }

    /// As [`Verifier::verify`], with the extra claims if there are any.
    pub fn verify_with(&self, token: &str) -> Result<(Claims, Option<ExtraClaims>), Error> {
        let Message { claims, extra_claims } = self.decode(TOKEN_PREFIX, token)?;
        Ok((claims, extra_claims))
    }

    /// Returns the pass if the signature holds. The caller still has to compare both of its fields.
    pub fn verify_pass(&self, text: &str) -> Result<Pass, Error> {
        self.decode(PASS_PREFIX, text)
    }

    fn decode<T: DeserializeOwned>(&self, prefix: &str, text: &str) -> Result<T, Error> {
        let (signed, signature) = text.rsplit_once('.').filter(|_| text.len() <= MAX_LEN).ok_or(Error::Malformed)?;
        let content = signed.strip_prefix(prefix).ok_or(Error::Malformed)?;
        let signature = URL_SAFE_NO_PAD.decode(signature).map_err(|_| Error::Malformed)?;
        UnparsedPublicKey::new(&ED25519, self.0).verify(signed.as_bytes(), &signature).map_err(|_| Error::Signature)?;
        let json = URL_SAFE_NO_PAD.decode(content).map_err(|_| Error::Malformed)?;
        serde_json::from_slice(&json).map_err(|_| Error::Malformed)
    }
}
