//! Serves a certificate that something else keeps in files, such as cert-manager through a mounted Secret.

use std::path::PathBuf;
use std::time::Duration;

use super::{Certificate, Error};

const PERIOD: Duration = Duration::from_secs(2);

pub struct Files {
    pub folder: PathBuf,
    pub certificate: Certificate,
}

impl Files {
    pub async fn load(&self) -> Result<(), Error> {
        let read = async |name| {
            let path = self.folder.join(name);
            tokio::fs::read(&path).await.map_err(|source| Error::File { path, source })
        };
        self.certificate.serve(&read("tls.crt").await?, &read("tls.key").await?)
    }

    /// Follows the files. While they are unreadable, or one is newer than the other, the last good pair is served.
    pub async fn run(self) {
        let mut reported = None;
        loop {
            tokio::time::sleep(PERIOD).await;
            let error = self.load().await.err().map(|error| error.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != reported) {
                tracing::warn!(error, "cannot reload the certificate; still serving the last one");
            }
            reported = error;
        }
    }
}
