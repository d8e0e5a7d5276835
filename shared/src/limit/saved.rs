//! The bytes in which limits' counts outlive their process.
//!
//! They are sections, each of which a reader can skip. A section is chunks, and ends with an empty
//! one. A chunk is its length, its values and a checksum, so neither side holds much in memory, and
//! damage is found before any of it is used.

use std::io::{self, Read, Write};

use siphasher::sip::SipHasher13;

use crate::time::Nanos;

/// Takes values without any I/O, so it may be used under a lock. Only [`Self::flush`] writes.
pub(crate) struct Writer<'a> {
    chunk: Vec<u8>,
    to: &'a mut dyn Write,
    written: io::Result<()>,
}

/// Every read gives `None` once the section has ended, or the bytes are damaged.
pub(crate) struct Reader<'a> {
    chunk: Vec<u8>,
    position: usize,
    from: &'a mut dyn Read,
    has_ended: bool,
    is_damaged: bool,
    /// What the writer's clock would say now, had it gone on.
    then: Nanos,
    now: Nanos,
}

impl<'a> Writer<'a> {
    pub fn new(to: &'a mut dyn Write) -> Self {
        Self { chunk: Vec::new(), to, written: Ok(()) }
    }

    /// Small numbers take few bytes.
    pub fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.chunk.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.chunk.push(number as u8);
    }

    pub fn flag(&mut self, flag: bool) {
        self.chunk.push(flag.into());
    }

    /// A hash, or any other number that uses all of its bits.
    pub fn bits(&mut self, bits: u64) {
        self.chunk.extend_from_slice(&bits.to_le_bytes());
    }

    pub fn wide(&mut self, number: u128) {
        self.number(number as u64);
        self.number((number >> 64) as u64);
    }

    /// An instant, past or future.
    pub fn time(&mut self, time: Nanos) {
        self.bits(time.0);
    }

    pub fn option<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.flag(value.is_some());
        if let Some(value) = value {
            write(self, value);
        }
    }

    /// Writes what it has taken. Never call it under a lock that calls need.
    pub fn flush(&mut self) {
        if !self.chunk.is_empty() {
            self.write_chunk();
        }
    }

    pub fn end_section(&mut self) {
        self.flush();
        self.write_chunk();
    }

    pub fn finish(self) -> io::Result<()> {
        self.written
    }

    fn write_chunk(&mut self) {
        if self.written.is_ok() {
            let (length, sum) = (self.chunk.len() as u64, checksum(&self.chunk));
            let parts = [&length.to_le_bytes()[..], &self.chunk, &sum];
            self.written = parts.iter().try_for_each(|part| self.to.write_all(part));
        }
        self.chunk.clear();
    }
}

impl<'a> Reader<'a> {
    /// `then` is what the writer's clock would say at the moment when the reader's says `now`.
    pub fn new(from: &'a mut dyn Read, then: Nanos, now: Nanos) -> Self {
        let chunk = Vec::new();
        Self { chunk, position: 0, from, has_ended: false, is_damaged: false, then, now }
    }

    pub fn now(&self) -> Nanos {
        self.now
    }

    pub fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.take()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    pub fn flag(&mut self) -> Option<bool> {
        self.take().map(|[byte]| byte != 0)
    }

    pub fn bits(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    pub fn wide(&mut self) -> Option<u128> {
        Some(u128::from(self.number()?) | u128::from(self.number()?) << 64)
    }

    /// The same instant, on this process's clock.
    pub fn time(&mut self) -> Option<Nanos> {
        let time = Nanos(self.bits()?);
        Some(self.now + (time - self.then) - (self.then - time))
    }

    pub fn option<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.flag()? { read(self).map(Some) } else { Some(None) }
    }

    /// Skips what is left of this section. `None` means that the bytes are damaged.
    pub fn next_section(&mut self) -> Option<()> {
        while self.read_chunk().is_some() {}
        self.has_ended = self.is_damaged;
        (!self.is_damaged).then_some(())
    }

    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        if self.position == self.chunk.len() {
            self.read_chunk()?;
        }
        let bytes = *self.chunk[self.position..].first_chunk()?;
        self.position += N;
        Some(bytes)
    }

    fn read_chunk(&mut self) -> Option<()> {
        self.position = 0;
        self.chunk.clear();
        if !self.has_ended {
            let (mut length, mut sum) = ([0; 8], [0; 8]);
            let read = self.from.read_exact(&mut length).and_then(|()| {
                (&mut *self.from).take(u64::from_le_bytes(length)).read_to_end(&mut self.chunk)?;
                self.from.read_exact(&mut sum)
            });
            self.is_damaged = read.is_err() || sum != checksum(&self.chunk);
            if self.is_damaged {
                self.chunk.clear();
            }
            self.has_ended = self.chunk.is_empty();
        }
        (!self.has_ended).then_some(())
    }
}

fn checksum(chunk: &[u8]) -> [u8; 8] {
    SipHasher13::new().hash(chunk).to_le_bytes()
}
