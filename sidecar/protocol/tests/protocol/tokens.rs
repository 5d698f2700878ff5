use drainwell_protocol::hooks::HookRequest;
use drainwell_protocol::status::{State, Status};
use drainwell_protocol::token::{Action, Claims, Error, MAX_LEN, Pass, Peer, Signer, Verifier};
use serde_json::json;

use crate::noise::mutate;

fn keys() -> (Signer, Verifier) {
    let signer = Signer::from_pkcs8(&Signer::generate().unwrap()).unwrap();
    let verifier = Verifier::from_public_key(&format!("{}\n", signer.public_key())).unwrap();
    (signer, verifier)
}

#[test]
fn only_an_unchanged_token_from_the_right_key_verifies() {
    let (signer, verifier) = keys();
    let claims =
        Claims { uid: "a\"b".to_owned(), epoch: u64::MAX, action: Action::Seal, delay_ms: 5, restarts: 2, held: true };
    let token = signer.sign(&claims);
    assert_eq!((verifier.verify(&token), keys().1.verify(&token)), (Ok(claims), Err(Error::Signature)));
    assert_eq!(verifier.verify(&token.replacen("v1", "v2", 1)), Err(Error::Malformed));
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let changed = mutate(&mut rng, &token);
        assert_eq!(verifier.verify(&changed).is_ok(), changed == token, "{changed}");
    }
}

#[test]
fn only_an_unchanged_pass_from_the_right_key_verifies() {
    let (signer, verifier) = keys();
    let mut rng = fastrand::Rng::with_seed(3);
    for from in ["10.0.0.7", "fd00::7"] {
        let pass = Pass { to: "a b\n".to_owned(), from: from.parse().unwrap() };
        let text = signer.sign_pass(&pass);
        assert!(text.bytes().all(|byte| byte.is_ascii_graphic()), "{text}");
        assert_eq!((verifier.verify_pass(&text), keys().1.verify_pass(&text)), (Ok(pass), Err(Error::Signature)));
        for _ in 0..100 {
            let changed = mutate(&mut rng, &text);
            assert_eq!(verifier.verify_pass(&changed).is_ok(), changed == text, "{changed}");
        }
    }
}

#[test]
fn a_pass_is_no_token_and_a_token_is_no_pass() {
    let (signer, verifier) = keys();
    let pass = signer.sign_pass(&Pass { to: "a".to_owned(), from: [10, 0, 0, 7].into() });
    let claims = Claims { uid: "a".to_owned(), epoch: 1, action: Action::Seal, delay_ms: 0, restarts: 0, held: false };
    let token = signer.sign(&claims);
    assert_eq!((verifier.verify(&pass), verifier.verify_pass(&token)), (Err(Error::Malformed), Err(Error::Malformed)));
    assert_eq!(verifier.verify(&pass.replacen("p1", "v1", 1)), Err(Error::Signature));
    assert_eq!(verifier.verify_pass(&token.replacen("v1", "p1", 1)), Err(Error::Signature));
}

#[test]
fn a_peer_needs_no_pass() {
    let json = r#"{"uid":"a","ip":"10.0.0.7"}"#;
    let peer: Peer = serde_json::from_str(json).unwrap();
    assert_eq!((&peer.pass, serde_json::to_string(&peer).unwrap().as_str()), (&None, json));
}

#[test]
fn bad_keys_are_errors() {
    assert_eq!(Signer::from_pkcs8(b"nonsense").err(), Some(Error::SigningKey));
    for text in ["", "AAAA", "not base64"] {
        assert_eq!(Verifier::from_public_key(text), Err(Error::PublicKey));
    }
}

#[test]
fn a_status_tolerates_missing_and_unknown_fields() {
    let status: Status = serde_json::from_str(r#"{"state":"sealed","error":"x","later":[1]}"#).unwrap();
    assert_eq!(status, Status { state: State::Sealed, ..Status::default() });
    for state in State::ALL {
        assert_eq!(serde_json::to_value(state).unwrap(), state.as_str());
    }
}

#[test]
fn the_longest_correction_fits_in_a_token_beside_three_peers_with_passes() {
    let (signer, verifier) = keys();
    let (uid, ip) = ("u".repeat(36), [0xffff_u16; 8].into());
    let (epoch, delay_ms, restarts) = (u64::MAX, u64::MAX, u32::MAX);
    let claims = Claims { uid: uid.clone(), epoch, action: Action::Prepare, delay_ms, restarts, held: false };
    let longest = (8192..MAX_LEN).step_by(2).map(|len| "c".repeat(len)).rfind(|text| HookRequest::can_carry(text));
    let peer = Peer { pass: Some(signer.sign_pass(&Pass { to: uid.clone(), from: ip })), uid, ip };
    let hooks = json!({
        "start": true, "ask_idle": true, "exit": "failed", "correction": longest.unwrap(), "terminating": "needs-no-drain",
    });
    let extra = serde_json::from_value(json!({"number": u64::MAX, "peers": vec![peer; 3], "hooks": hooks})).unwrap();
    assert_eq!(verifier.verify_with(&signer.sign_with(&claims, Some(&extra))), Ok((claims, Some(extra))));
}
