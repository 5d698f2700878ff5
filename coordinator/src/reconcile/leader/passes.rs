//! Names a peer to a closed pod, with the pass that lets the closed pod say whose write it forwards.
//!
//! A closed pod is called every few seconds, nearly always with the same peers, so each pass is signed once.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use drainwell_protocol::token::{Pass, Peer, Signer};

use crate::cache::read::pod::PodFacts;

/// Enough for over a thousand closed pods. Beyond that, all are forgotten and signed again.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct Passes {
    /// The key that all of them were signed with.
    signer: Option<Arc<Signer>>,
    signed: HashMap<Pass, String>,
}

impl Passes {
    /// `from` is the closed pod's address, and `signer` the present key. `None` while the peer has no address.
    pub fn introduce(&mut self, peer: &PodFacts, from: IpAddr, signer: &Arc<Signer>) -> Option<Peer> {
        let (uid, ip) = (peer.pod.uid().to_owned(), peer.ip?);
        // Any other sidecar has no use for the client's address, and may not know a greeting that has one.
        let pass = peer.keeps_client_address.then(|| self.sign(Pass { to: uid.clone(), from }, signer));
        Some(Peer { uid, ip, pass })
    }

    fn sign(&mut self, pass: Pass, signer: &Arc<Signer>) -> String {
        let is_same_key = self.signer.as_ref().is_some_and(|known| Arc::ptr_eq(known, signer));
        if !is_same_key || self.signed.len() >= REMEMBERED {
            *self = Self { signer: Some(Arc::clone(signer)), signed: HashMap::new() };
        }
        self.signed.entry(pass).or_insert_with_key(|pass| signer.sign_pass(pass)).clone()
    }
}

#[cfg(test)]
mod tests {
    use drainwell_protocol::token::Verifier;
    use serde_json::json;

    use super::*;
    use crate::cache::read;

    fn keys() -> (Arc<Signer>, Verifier) {
        let signer = Signer::from_pkcs8(&Signer::generate().unwrap()).unwrap();
        let verifier = Verifier::from_public_key(&signer.public_key()).unwrap();
        (Arc::new(signer), verifier)
    }

    fn pass(to: &str) -> Pass {
        Pass { to: to.to_owned(), from: [10, 0, 0, 7].into() }
    }

    #[test]
    fn only_a_peer_that_keeps_the_address_gets_a_pass_and_it_names_both_pods() {
        let (signer, verifier) = keys();
        for (args, expected) in [
            (json!(["--proxy=:9821=:8080", "--intercept=redirect"]), Some(Ok(pass("peer")))),
            // The init container alone does not make a sidecar keep it.
            (json!(["--proxy=:9821=:8080"]), None),
        ] {
            let spec = json!({"initContainers": [{"name": "drainwell-redirect"}, {"name": "drainwell", "args": args}]});
            let pod = json!({"metadata": {"uid": "peer"}, "spec": spec, "status": {"podIP": "10.0.0.8"}});
            let facts = read::pod::facts(&serde_json::from_value(pod).unwrap());
            let peer = Passes::default().introduce(&facts, pass("peer").from, &signer).unwrap();
            assert_eq!((peer.uid.as_str(), peer.ip), ("peer", [10, 0, 0, 8].into()));
            assert_eq!(peer.pass.map(|text| verifier.verify_pass(&text)), expected);
        }
    }

    #[test]
    fn a_pass_is_signed_again_only_under_a_new_key() {
        let ((old, _), (new, verifier), mut passes) = (keys(), keys(), Passes::default());
        passes.sign(pass("a"), &old);
        passes.signed.insert(pass("a"), "remembered".to_owned());
        assert_eq!(passes.sign(pass("a"), &old), "remembered");
        assert_eq!(verifier.verify_pass(&passes.sign(pass("a"), &new)), Ok(pass("a")));
    }

    #[test]
    fn the_passes_of_pods_that_are_long_gone_are_forgotten() {
        let signer = keys().0;
        let full = (0..REMEMBERED).map(|to| (pass(&to.to_string()), String::new())).collect();
        let mut passes = Passes { signer: Some(signer.clone()), signed: full };
        passes.sign(pass("a"), &signer);
        assert_eq!(passes.signed.len(), 1);
    }
}
