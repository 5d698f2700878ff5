//! HTTP/2 by hand, for what a library would not send or would not show.

use super::Client;

/// With empty settings.
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
/// `:method: POST`, `:scheme: http`, `:path: /`, from the static table.
pub const POST: [u8; 3] = [0x83, 0x86, 0x84];
pub const GET: [u8; 3] = [0x82, 0x86, 0x84];

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&u32::try_from(payload.len()).unwrap().to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// The next frame's kind, stream and payload.
pub fn any(client: &mut Client) -> (u8, u8, Vec<u8>) {
    let header = client.take_bytes(9);
    (header[3], header[8], client.take_bytes(usize::from(header[1]) << 8 | usize::from(header[2])))
}

/// Skips to the next frame of a kind, and returns its stream and payload.
pub fn next(client: &mut Client, kind: u8) -> (u8, Vec<u8>) {
    loop {
        let (found, stream, payload) = any(client);
        if found == kind {
            return (stream, payload);
        }
    }
}

/// A header field, spelt out and not indexed.
pub fn field(name: &str, value: &str) -> Vec<u8> {
    let text = |text: &str| {
        let (mut bytes, mut left) = (vec![0x7f], text.len().wrapping_sub(0x7f));
        if text.len() < 0x7f {
            bytes[0] = u8::try_from(text.len()).unwrap();
        } else {
            while left >= 0x80 {
                bytes.push(0x80 | u8::try_from(left % 0x80).unwrap());
                left /= 0x80;
            }
            bytes.push(u8::try_from(left).unwrap());
        }
        [bytes, text.as_bytes().to_vec()].concat()
    };
    [vec![0], text(name), text(value)].concat()
}
