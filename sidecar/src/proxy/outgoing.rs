//! The bytes that a protocol leaves for one end of a connection.

use std::ops::Range;

#[derive(Default)]
pub struct Outgoing {
    /// This many of the bytes that the other end sent go first, straight from where they were read. That saves a copy.
    pub unchanged: usize,
    pub added: Vec<u8>,
}

impl Outgoing {
    /// Passes on a part of the bytes that the protocol was offered.
    pub fn pass(&mut self, offered: &[u8], part: Range<usize>) {
        if self.added.is_empty() && part.start == self.unchanged {
            self.unchanged = part.end;
        } else {
            self.added.extend_from_slice(&offered[part]);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unchanged == 0 && self.added.is_empty()
    }

    /// What is to be sent, in order.
    pub fn parts<'a>(&'a self, offered: &'a [u8]) -> [&'a [u8]; 2] {
        [&offered[..self.unchanged], &self.added]
    }

    pub fn clear(&mut self) {
        self.unchanged = 0;
        self.added.clear();
    }
}
