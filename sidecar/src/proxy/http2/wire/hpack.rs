//! Finds the few fields that the gate needs in a header block, without decoding the others (RFC 7541).
//!
//! A full decoder keeps every field that the sender has indexed, and grpc-go indexes each call's timeout. That alone
//! would be several times the memory of a connection. Indexes count back from the newest entry, so it is enough to count
//! the entries and keep those that matter. Their sizes only say when one can be forgotten, so a lower bound will do.
//! An index that the sender should no longer use may thus still be followed; the receiver is the one to refuse it.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::rc::Rc;

use httlib_huffman::DecoderSpeed;

use crate::proxy::http2::request::is_grpc;

const FIRST_DYNAMIC_INDEX: u64 = 62;
const FIRST_TABLE_SIZE: u64 = 4096;
const MAX_TABLE_SIZE: u64 = 16 << 20;
/// What an entry counts for, beside its name and value.
const ENTRY_OVERHEAD: u64 = 32;
/// The longest code of one byte, in bits.
const LONGEST_CODE: usize = 30;
const NAMES: [(&[u8], Name); 6] = [
    (b":method", Name::Method),
    (b":path", Name::Path),
    (b":protocol", Name::Protocol),
    (b"content-type", Name::ContentType),
    (b":status", Name::Status),
    (b"grpc-status", Name::GrpcStatus),
];
/// None of those names takes more bytes, coded or not.
const LONGEST_NAME: usize = 24;

/// The bytes are not HTTP/2 as far as the sidecar can tell.
#[derive(Debug, PartialEq, Eq)]
pub struct Unreadable;

/// What one header block says.
#[derive(Debug, Default)]
pub struct Head {
    pub method: Option<Text>,
    pub path: Option<Text>,
    /// It has a `:protocol`.
    pub is_extended: bool,
    pub is_grpc: bool,
    pub status: Option<u16>,
    pub grpc_status: Option<u16>,
    pub table: TableUse,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TableUse {
    pub reads: bool,
    pub changes: bool,
}

#[derive(Clone, Debug)]
pub enum Text {
    Fixed(&'static [u8]),
    Sent(Rc<[u8]>),
}

#[derive(Clone, Copy)]
enum Name {
    Method,
    Path,
    Protocol,
    ContentType,
    Status,
    GrpcStatus,
}

#[derive(Clone)]
enum Field {
    Method(Text),
    Path(Text),
    Protocol,
    ContentType { is_grpc: bool },
    Status(u16),
    GrpcStatus(u16),
}

/// The dynamic table of one direction of a connection.
pub struct Table {
    /// The entries that matter, oldest first.
    kept: VecDeque<Entry>,
    /// How many entries there have been, and at least how large they were in all.
    count: u64,
    size: u64,
    max_size: u64,
}

struct Entry {
    field: Field,
    /// The table's `count` and `size` before it.
    count: u64,
    size: u64,
}

/// A string as it stands in a block.
#[derive(Clone, Copy)]
struct Literal<'a> {
    bytes: &'a [u8],
    is_coded: bool,
}

impl Default for Table {
    fn default() -> Self {
        Self { kept: VecDeque::new(), count: 0, size: 0, max_size: FIRST_TABLE_SIZE }
    }
}

impl Table {
    pub fn read(&mut self, mut block: &[u8]) -> Result<Head, Unreadable> {
        let mut head = Head::default();
        while let Some(&first) = block.first() {
            let field = match first {
                0x80.. => self.look_up(integer(&mut block, 7)?, &mut head.table),
                0x40.. => {
                    let (field, size) = self.literal(&mut block, 6, &mut head.table)?;
                    self.insert(field.clone(), size);
                    head.table.changes = true;
                    field
                }
                0x20.. => {
                    self.max_size =
                        Some(integer(&mut block, 5)?).filter(|&it| it <= MAX_TABLE_SIZE).ok_or(Unreadable)?;
                    self.evict();
                    head.table.changes = true;
                    None
                }
                _ => self.literal(&mut block, 4, &mut head.table)?.0,
            };
            if let Some(field) = field {
                head.note(field)?;
            }
        }
        Ok(head)
    }

    /// About how much memory it holds.
    pub fn held(&self) -> usize {
        let text = self.kept.front().map_or(0, |oldest| self.size - oldest.size);
        usize::try_from(text).unwrap_or(usize::MAX)
    }

    fn look_up(&self, index: u64, usage: &mut TableUse) -> Option<Field> {
        const STATUSES: [u16; 7] = [200, 204, 206, 304, 400, 404, 500];
        Some(match index {
            2 => Field::Method(Text::Fixed(b"GET")),
            3 => Field::Method(Text::Fixed(b"POST")),
            4 => Field::Path(Text::Fixed(b"/")),
            5 => Field::Path(Text::Fixed(b"/index.html")),
            8..=14 => Field::Status(STATUSES[usize::try_from(index - 8).ok()?]),
            31 => Field::ContentType { is_grpc: false },
            ..FIRST_DYNAMIC_INDEX => return None,
            FIRST_DYNAMIC_INDEX.. => {
                usage.reads = true;
                let count = self.count.checked_sub(index - FIRST_DYNAMIC_INDEX + 1)?;
                self.kept[self.kept.binary_search_by_key(&count, |entry| entry.count).ok()?].field.clone()
            }
        })
    }

    /// Reads a field that spells out its value. Also returns the least that it counts for in the table.
    fn literal(&self, block: &mut &[u8], bits: u32, usage: &mut TableUse) -> Result<(Option<Field>, u64), Unreadable> {
        let name = match integer(block, bits)? {
            0 => Literal::take(block)?.name()?,
            index => self.look_up(index, usage).as_ref().map(Field::name),
        };
        let value = Literal::take(block)?;
        let Some(name) = name else { return Ok((None, ENTRY_OVERHEAD + value.least_length() as u64)) };
        let value = value.decode()?;
        Ok((Some(Field::new(name, &value)), ENTRY_OVERHEAD + value.len() as u64))
    }

    fn insert(&mut self, field: Option<Field>, size: u64) {
        self.kept.extend(field.map(|field| Entry { field, count: self.count, size: self.size }));
        self.count += 1;
        self.size += size;
        self.evict();
    }

    fn evict(&mut self) {
        while self.kept.pop_front_if(|oldest| self.size - oldest.size > self.max_size).is_some() {}
    }
}

impl Head {
    /// With two methods or two paths, nobody can say what the request is.
    fn note(&mut self, field: Field) -> Result<(), Unreadable> {
        match field {
            Field::Method(_) if self.method.is_some() => return Err(Unreadable),
            Field::Path(_) if self.path.is_some() => return Err(Unreadable),
            Field::Method(method) => self.method = Some(method),
            Field::Path(path) => self.path = Some(path),
            Field::Protocol => self.is_extended = true,
            Field::ContentType { is_grpc } => self.is_grpc = is_grpc,
            Field::Status(status) => self.status = Some(status),
            Field::GrpcStatus(status) => self.grpc_status = Some(status),
        }
        Ok(())
    }
}

impl Text {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Fixed(bytes) => bytes,
            Self::Sent(bytes) => bytes,
        }
    }
}

impl Field {
    fn new(name: Name, value: &[u8]) -> Self {
        let number = || str::from_utf8(value).ok().and_then(|text| text.parse().ok()).unwrap_or(u16::MAX);
        match name {
            Name::Method => Self::Method(Text::Sent(value.into())),
            Name::Path => Self::Path(Text::Sent(value.into())),
            Name::Protocol => Self::Protocol,
            Name::ContentType => Self::ContentType { is_grpc: is_grpc(value) },
            Name::Status => Self::Status(number()),
            Name::GrpcStatus => Self::GrpcStatus(number()),
        }
    }

    fn name(&self) -> Name {
        match self {
            Self::Method(_) => Name::Method,
            Self::Path(_) => Name::Path,
            Self::Protocol => Name::Protocol,
            Self::ContentType { .. } => Name::ContentType,
            Self::Status(_) => Name::Status,
            Self::GrpcStatus(_) => Name::GrpcStatus,
        }
    }
}

impl<'a> Literal<'a> {
    fn take(block: &mut &'a [u8]) -> Result<Self, Unreadable> {
        let is_coded = block.first().is_some_and(|first| first & 0x80 != 0);
        let length = usize::try_from(integer(block, 7)?).map_err(|_| Unreadable)?;
        Ok(Self { bytes: block.split_off(..length).ok_or(Unreadable)?, is_coded })
    }

    fn least_length(self) -> usize {
        if self.is_coded { self.bytes.len().saturating_sub(1) * 8 / LONGEST_CODE } else { self.bytes.len() }
    }

    fn decode(self) -> Result<Cow<'a, [u8]>, Unreadable> {
        if !self.is_coded {
            return Ok(self.bytes.into());
        }
        let mut text = Vec::with_capacity(self.bytes.len() * 2);
        httlib_huffman::decode(self.bytes, &mut text, DecoderSpeed::FiveBits).map_err(|_| Unreadable)?;
        Ok(text.into())
    }

    /// Names must be in lower case, but a server may forgive that.
    fn name(self) -> Result<Option<Name>, Unreadable> {
        if self.bytes.len() > LONGEST_NAME {
            return Ok(None);
        }
        let text = self.decode()?;
        Ok(NAMES.iter().find(|(spelling, _)| spelling.eq_ignore_ascii_case(&text)).map(|&(_, name)| name))
    }
}

/// Takes an integer that starts in the low `bits` of the first byte.
fn integer(block: &mut &[u8], bits: u32) -> Result<u64, Unreadable> {
    let mut next = || block.split_off_first().map(|&byte| u64::from(byte)).ok_or(Unreadable);
    let full = (1 << bits) - 1;
    let mut value = next()? & full;
    if value < full {
        return Ok(value);
    }
    for shift in (0..56).step_by(7) {
        let byte = next()?;
        value += (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Unreadable)
}

/// Spells a field out, so that the receiver's table stays as it is. Name and value are the sidecar's own, and short.
pub fn write_field(name: &str, value: &[u8], block: &mut Vec<u8>) {
    block.push(0);
    for text in [name.as_bytes(), value] {
        block.push(u8::try_from(text.len()).ok().filter(|&length| length < 0x7f).expect("the text is short"));
        block.extend_from_slice(text);
    }
}
