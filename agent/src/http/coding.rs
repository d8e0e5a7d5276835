//! Decompresses a body for the rules that read it, up to a bound.

use std::borrow::Cow;
use std::io::Read;

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use flate2::bufread::{GzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, TRANSFER_ENCODING};
use ruzstd::decoding::StreamingDecoder;
use tidegate_shared::call::{Fault, header};

/// The most of a body that is read for a rule by default, once it is decompressed.
pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;
/// Each layer can take as long to undo as a whole body does.
const MAX_LAYERS: usize = 2;
/// Each of them sets up a decoder, even if it holds nothing.
const MAX_STREAMS: usize = 64;
/// The most that HTTP allows (RFC 9659). A decoder may fill its window before it gives a byte.
const ZSTD_WINDOW: u64 = 8 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

/// The codings of a body, in the order that they were applied.
pub(crate) struct Codings(Vec<Coding>);

impl Codings {
    pub fn of(headers: &HeaderMap) -> Result<Self, Fault> {
        let lines = [CONTENT_ENCODING, TRANSFER_ENCODING].map(|name| headers.get_all(name));
        let names = lines.into_iter().flatten().flat_map(|it| header::split(it.as_bytes(), b','));
        let is_applied = |name: &&[u8]| {
            !name.eq_ignore_ascii_case(b"identity") && !name.eq_ignore_ascii_case(b"chunked")
        };
        let codings: Vec<_> =
            names.filter(is_applied).map(Coding::named).collect::<Result<_, _>>()?;
        if codings.len() > MAX_LAYERS { Err(Fault::Encoding) } else { Ok(Self(codings)) }
    }

    pub fn undo<'b>(&self, body: &'b [u8], most: usize) -> Result<Cow<'b, [u8]>, Fault> {
        let mut codings = self.0.iter().rev().filter(|_| !body.is_empty());
        codings.try_fold(body.into(), |body: Cow<[u8]>, it| it.undo(&body, most).map(Cow::Owned))
    }
}

impl Coding {
    pub fn named(name: &[u8]) -> Result<Self, Fault> {
        match &name.to_ascii_lowercase()[..] {
            b"gzip" | b"x-gzip" => Ok(Self::Gzip),
            b"deflate" => Ok(Self::Deflate),
            b"br" => Ok(Self::Brotli),
            b"zstd" => Ok(Self::Zstd),
            _ => Err(Fault::Encoding),
        }
    }

    pub fn undo(self, mut bytes: &[u8], most: usize) -> Result<Vec<u8>, Fault> {
        let mut plain = Vec::new();
        // In these two formats a stream can follow another, and a service may read them all.
        let streams = if matches!(self, Self::Gzip | Self::Zstd) { MAX_STREAMS } else { 1 };
        for _ in 0..streams {
            let rest = &mut bytes;
            match self {
                Self::Gzip => append(GzDecoder::new(rest), &mut plain, most)?,
                Self::Deflate => append(ZlibDecoder::new(rest), &mut plain, most)?,
                Self::Brotli => brotli(rest, &mut plain, most)?,
                Self::Zstd => {
                    let frame = StreamingDecoder::new_with_max_window_size(rest, ZSTD_WINDOW);
                    append(frame.map_err(|_| Fault::Encoding)?, &mut plain, most)?;
                }
            }
            if bytes.is_empty() {
                plain.shrink_to_fit();
                return Ok(plain);
            }
        }
        Err(Fault::Encoding)
    }
}

fn append(decoder: impl Read, plain: &mut Vec<u8>, most: usize) -> Result<(), Fault> {
    let room = (most - plain.len()) as u64;
    decoder.take(room.saturating_add(1)).read_to_end(plain).map_err(|_| Fault::Encoding)?;
    if plain.len() > most { Err(Fault::TooLarge) } else { Ok(()) }
}

/// The crate's reader would allow an extension that lets a sender ask for a window of 1 GiB.
fn brotli(bytes: &mut &[u8], plain: &mut Vec<u8>, most: usize) -> Result<(), Fault> {
    let heap = StandardAlloc::default;
    let mut state = BrotliState::new_strict(heap(), heap(), heap());
    let mut piece = [0; 8 << 10];
    loop {
        let (mut read, mut written) = (0, 0);
        let result = BrotliDecompressStream(
            &mut bytes.len(),
            &mut read,
            bytes,
            &mut piece.len(),
            &mut written,
            &mut piece,
            &mut 0,
            &mut state,
        );
        *bytes = &bytes[read..];
        append(&piece[..written], plain, most)?;
        match result {
            BrotliResult::ResultSuccess => return Ok(()),
            BrotliResult::NeedsMoreOutput => {}
            BrotliResult::NeedsMoreInput | BrotliResult::ResultFailure => {
                return Err(Fault::Encoding);
            }
        }
    }
}
