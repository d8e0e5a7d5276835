//! Sends a small message in one piece. The kernel takes `send` by a shorter way than `writev`, which
//! saves more than the copy costs.

use std::cell::RefCell;
use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;

const SMALL: usize = 4_096;

pub(crate) fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    cx: &mut Context,
    slices: &[IoSlice],
) -> Poll<Result<usize>> {
    thread_local!(static WHOLE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    let stream = Pin::new(stream);
    match slices {
        [only] => stream.poll_write(cx, only),
        _ if slices.iter().map(|slice| slice.len()).sum::<usize>() <= SMALL => WHOLE
            .with_borrow_mut(|whole| {
                whole.clear();
                slices.iter().for_each(|slice| whole.extend_from_slice(slice));
                stream.poll_write(cx, whole)
            }),
        _ => stream.poll_write_vectored(cx, slices),
    }
}
