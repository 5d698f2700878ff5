//! The coordinator's program against a server that only pretends to be the API server.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio_rustls::TlsAcceptor;

/// Serves TLS handshakes with a certificate that nobody trusts, and returns its port.
async fn untrusted_server() -> anyhow::Result<u16> {
    #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(pair.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![pair.cert.der().clone()], key.into())?;
    let (acceptor, listener) = (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
    let port = listener.local_addr()?.port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(acceptor.accept(stream));
        }
    });
    Ok(port)
}

#[tokio::test]
async fn the_log_says_why_the_api_server_cannot_be_reached() {
    let another = rcgen::generate_simple_self_signed(["another".to_owned()]).unwrap();
    let cluster = json!({
        "server": format!("https://127.0.0.1:{}", untrusted_server().await.unwrap()),
        "certificate-authority-data": BASE64_STANDARD.encode(another.cert.pem()),
    });
    let config = json!({
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": {}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    });
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let mut coordinator = Command::new(env!("CARGO_BIN_EXE_drainwell-coordinator"))
        .args(["--https-address=127.0.0.1:0", "--metrics-address=127.0.0.1:0"])
        .env_clear()
        .env("KUBECONFIG", kubeconfig.path())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();

    let mut log = BufReader::new(coordinator.stderr.take().unwrap()).lines();
    let mut awaited = vec!["watch failed", "cannot keep the certificate"];
    while !awaited.is_empty() {
        let line = tokio::time::timeout(Duration::from_secs(60), log.next_line()).await.unwrap().unwrap().unwrap();
        if awaited.iter().any(|complaint| line.contains(complaint)) {
            assert!(line.contains("invalid peer certificate"), "{line}");
            awaited.retain(|complaint| !line.contains(complaint));
        }
    }
}
