//! Compares the sidecar's reading of an HTTP/1.1 message with hyper's.
//!
//! Either may refuse a message. But of one that the sidecar passes on, hyper must neither wait for more bytes nor be
//! content with fewer. Otherwise a request could hide in a body, and pass a shut gate.

use crate::hyper_reading::{self, Reading};
use crate::proxy::http1::body::Body;
use crate::proxy::http1::head;

pub fn request(input: &[u8]) {
    let mut passed = Vec::new();
    let Ok(Some(request)) = head::request(input, &mut passed) else { return };
    if let Some(body) = whole(request.body, &input[request.length..]) {
        passed.extend_from_slice(body);
        agree(&passed, hyper_reading::request);
    }
}

pub fn response(input: &[u8]) {
    let mut passed = Vec::new();
    let Ok(Some(response)) = head::response(input, false, &mut passed) else { return };
    if response.status >= 200
        && let Some(body) = whole(response.body, &input[response.length..])
    {
        passed.extend_from_slice(body);
        agree(&passed, hyper_reading::response);
    }
}

/// The bytes of the body, if it ends among these. It must end at the same byte when they come one at a time.
fn whole(body: Body, bytes: &[u8]) -> Option<&[u8]> {
    let (mut at_once, mut singly) = (body, body);
    let length = at_once.take(bytes).ok()?;
    assert_eq!(bytes.chunks(1).map(|byte| singly.take(byte)).sum::<Result<usize, _>>(), Ok(length));
    (at_once == Body::DONE).then(|| &bytes[..length])
}

fn agree(message: &[u8], hyper: fn(&[u8]) -> Reading) {
    let text = message.escape_ascii();
    assert_ne!(hyper(message), Reading::WantsMore, "hyper reads on past {text}");
    assert_ne!(hyper(&message[..message.len() - 1]), Reading::Whole, "hyper stops before the end of {text}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hyper_is_really_asked() {
        let request = b"POST / HTTP/1.1\r\ncontent-length: 2\r\n\r\nab";
        let response = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n";
        let readings = |message: &[u8], hyper: fn(&[u8]) -> Reading| {
            [hyper(message), hyper(&message[..message.len() - 1]), hyper(b"\0\r\n\r\n")]
        };
        let expected = [Reading::Whole, Reading::WantsMore, Reading::Refused];
        assert_eq!(readings(request, hyper_reading::request), expected);
        assert_eq!(readings(response, hyper_reading::response), expected);
    }
}
