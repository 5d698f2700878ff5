//! What a forgiving HTTP/2 server would make of a client's bytes, with a full HPACK decoder that is not the sidecar's.

use drainwell_protocol::settings::Routes;
use loona_hpack::Decoder;

use crate::proxy::http2::PREFACE;

pub type Fields = Vec<(Vec<u8>, Vec<u8>)>;

pub fn decoder() -> Decoder<'static> {
    let mut decoder = Decoder::new();
    decoder.set_max_allowed_table_size(1 << 20);
    decoder
}

pub fn values<'a>(fields: &'a Fields, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    fields.iter().filter(|(found, _)| found.eq_ignore_ascii_case(name.as_bytes())).map(|(_, value)| &**value)
}

/// Counts the header blocks that can be read as a write, whatever their stream and whatever else is wrong with them.
pub fn writes(bytes: &[u8], routes: &Routes) -> usize {
    let is_write = |fields: &Fields| {
        let mut methods = values(fields, ":method").map(String::from_utf8_lossy);
        methods.any(|method| values(fields, ":path").any(|path| routes.is_write(&method, path)))
    };
    let mut decoder = decoder();
    blocks(bytes).iter().map_while(|block| decoder.decode(block).ok()).filter(is_write).count()
}

fn blocks(bytes: &[u8]) -> Vec<Vec<u8>> {
    let (mut blocks, mut block) = (Vec::new(), Vec::new());
    let mut rest = bytes.get(PREFACE.len()..).unwrap_or_default();
    while let Some((&[high, middle, low, kind, flags, ..], after)) = rest.split_first_chunk::<9>() {
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        let Some((payload, after)) = after.split_at_checked(length) else { break };
        rest = after;
        let is_padded = flags & 0x08 != 0;
        let padding = if is_padded { payload.first().map_or(0, |&length| usize::from(length)) } else { 0 };
        let fragment = match kind {
            1 => {
                payload.get(usize::from(is_padded) + usize::from(flags & 0x20 != 0) * 5..length.saturating_sub(padding))
            }
            5 => payload.get(usize::from(is_padded) + 4..length.saturating_sub(padding)),
            9 => Some(payload),
            _ => continue,
        };
        block.extend_from_slice(fragment.unwrap_or_default());
        if flags & 0x04 != 0 {
            blocks.push(std::mem::take(&mut block));
        }
    }
    blocks
}
