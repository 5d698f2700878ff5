//! Mends the one `:authority` that real clients send and `h2` refuses.
//!
//! Given a list of addresses, gRPC's C core sends the whole list: `10.0.0.1:4317,10.0.0.2:4317`. Servers take that, but
//! it is no URI authority. So after the first comma, colons and brackets become `_` before `h2` sees them. No length
//! changes, so the header table stays the same on both sides, and nothing here has to keep one.

const PREFACE_LEN: usize = 24;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;
const NAME: &[u8] = b":authority";
/// The name's place in HPACK's static table.
const NAME_INDEX: usize = 1;

/// Follows a client's bytes from the preface on, in pieces of any size.
pub struct AuthorityMender {
    header: [u8; 9],
    /// How much of the frame's header has been seen. After the ninth byte comes the payload.
    header_seen: usize,
    /// What is left of the payload, and how much of that lies before and after the header block.
    left: usize,
    before: Before,
    padding: usize,
    field: Field,
}

#[derive(Clone, Copy)]
enum Before {
    PadLength { priority: usize },
    Bytes(usize),
}

/// Where a header block is within one field.
#[derive(Clone, Copy)]
enum Field {
    Start,
    /// In an integer of more than one byte, after which that follows.
    Integer {
        value: usize,
        shift: u32,
        then: Then,
    },
    Length(Text),
    InText {
        left: usize,
        text: Text,
    },
}

#[derive(Clone, Copy)]
enum Then {
    NextField,
    Value,
    Text(Text),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Text {
    /// A name that has matched this much of `:authority`.
    Name(usize),
    OtherName,
    Authority {
        after_comma: bool,
    },
    OtherValue,
}

impl Default for AuthorityMender {
    fn default() -> Self {
        let (before, field) = (Before::Bytes(PREFACE_LEN), Field::Start);
        Self { header: [0; 9], header_seen: 9, left: PREFACE_LEN, before, padding: 0, field }
    }
}

impl AuthorityMender {
    pub fn mend(&mut self, bytes: &mut [u8]) {
        let mut at = 0;
        while at < bytes.len() {
            let mut taken = 1;
            if self.header_seen < self.header.len() {
                self.header_byte(bytes[at]);
            } else {
                match self.before {
                    Before::PadLength { priority } => {
                        (self.padding, self.before) = (bytes[at].into(), Before::Bytes(priority));
                    }
                    Before::Bytes(0) if self.left > self.padding => self.field = self.field.after(&mut bytes[at]),
                    Before::Bytes(0) => {}
                    Before::Bytes(count) => {
                        taken = count.min(self.left).min(bytes.len() - at);
                        self.before = Before::Bytes(count - taken);
                    }
                }
                self.left -= taken;
            }
            if self.header_seen == self.header.len() && self.left == 0 {
                self.header_seen = 0;
            }
            at += taken;
        }
    }

    fn header_byte(&mut self, byte: u8) {
        self.header[self.header_seen] = byte;
        self.header_seen += 1;
        let [a, b, c, kind, flags, ..] = self.header;
        self.left = usize::from(a) << 16 | usize::from(b) << 8 | usize::from(c);
        let priority = if flags & PRIORITY == 0 { 0 } else { 5 };
        self.padding = 0;
        self.before = match kind {
            HEADERS if flags & PADDED != 0 => Before::PadLength { priority },
            HEADERS => Before::Bytes(priority),
            CONTINUATION => Before::Bytes(0),
            _ => Before::Bytes(self.left),
        };
    }
}

impl Field {
    fn after(self, byte: &mut u8) -> Self {
        let bits = *byte;
        let integer = |mask: u8, then: Then| match usize::from(bits & mask) {
            value if value == usize::from(mask) => Self::Integer { value, shift: 0, then },
            value => then.after(value),
        };
        match self {
            Self::Start if bits & 0x80 != 0 => integer(0x7f, Then::NextField),
            Self::Start if bits & 0x40 != 0 => integer(0x3f, Then::Value),
            Self::Start if bits & 0x20 != 0 => integer(0x1f, Then::NextField),
            Self::Start => integer(0x0f, Then::Value),
            Self::Integer { value, shift, then } => {
                let value = value.saturating_add(usize::from(bits & 0x7f) << shift);
                if bits & 0x80 == 0 {
                    then.after(value)
                } else {
                    Self::Integer { value, shift: 21.min(shift + 7), then }
                }
            }
            // Huffman-coded text is left alone; gRPC's C core sends none here.
            Self::Length(Text::Name(_)) if bits & 0x80 != 0 => integer(0x7f, Then::Text(Text::OtherName)),
            Self::Length(_) if bits & 0x80 != 0 => integer(0x7f, Then::Text(Text::OtherValue)),
            Self::Length(text) => integer(0x7f, Then::Text(text)),
            Self::InText { left, text } => Then::Text(text.after(byte)).after(left - 1),
        }
    }
}

impl Then {
    /// `number` is a name's index, or how many bytes of a text are left.
    fn after(self, number: usize) -> Field {
        let authority = Field::Length(Text::Authority { after_comma: false });
        match (self, number) {
            (Self::Value, 0) => Field::Length(Text::Name(0)),
            (Self::Value, NAME_INDEX) => authority,
            (Self::Text(Text::Name(matched)), 0) if matched == NAME.len() => authority,
            (Self::Value, _) | (Self::Text(Text::Name(_) | Text::OtherName), 0) => Field::Length(Text::OtherValue),
            (Self::NextField, _) | (Self::Text(_), 0) => Field::Start,
            (Self::Text(text), left) => Field::InText { left, text },
        }
    }
}

impl Text {
    fn after(self, byte: &mut u8) -> Self {
        match (self, *byte) {
            (Self::Name(matched), _) if NAME.get(matched) == Some(byte) => return Self::Name(matched + 1),
            (Self::Name(_), _) => return Self::OtherName,
            (Self::Authority { .. }, b',') => return Self::Authority { after_comma: true },
            (Self::Authority { after_comma: true }, b':' | b'[' | b']') => *byte = b'_',
            _ => {}
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_authority_is_mended_wherever_it_stands_and_however_the_bytes_are_split() {
        let frame = |kind, flags, payload: &[u8]| {
            [&[0, 0, u8::try_from(payload.len()).unwrap(), kind, flags, 0, 0, 0, 1], payload].concat()
        };
        let wire = |list: &[u8; 11]| {
            let (by_name, by_index) =
                ([b"\x40\x0a:authority\x0b", &list[..]].concat(), [b"\x01\x0b", &list[..]].concat());
            let other =
                [b"\x83\xff\x01\x3f\xe1\x1f\x0f\x10\x7f\x01".as_slice(), &b"a,b:".repeat(32), b"\x00\x01x\x02,:"]
                    .concat();
            [
                vec![b'P'; PREFACE_LEN],
                frame(4, 0, b""),
                frame(
                    HEADERS,
                    PADDED | PRIORITY,
                    &[b"\x02\x01\x03,:x".as_slice(), &other, &by_name[..5], b"\x01\x7f"].concat(),
                ),
                frame(CONTINUATION, 4, &by_name[5..]),
                frame(0, 0, b"\x01\x03a,:"),
                frame(HEADERS, 4, &by_index),
            ]
            .concat()
        };
        for piece in [1, 2, 7, 1000] {
            let (mut bytes, mut mender) = (wire(b"a:1,[::2]:3"), AuthorityMender::default());
            bytes.chunks_mut(piece).for_each(|piece| mender.mend(piece));
            assert_eq!(bytes, wire(b"a:1,___2__3"));
        }
    }
}
