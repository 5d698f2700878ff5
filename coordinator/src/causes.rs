//! Writes an error with its causes. The outermost often says little, such as "client error (Connect)".

use std::error::Error;

/// One line, from the error down to its root. A cause that the text already holds is not repeated.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_is_written_once() {
        let error = anyhow::anyhow!("unknown issuer").context("client error").context("request: client error");
        assert_eq!(with_causes(error.as_ref()), "request: client error: unknown issuer");
    }
}
