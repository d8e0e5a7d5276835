//! Sends a small message in one piece. The kernel takes `send` by a shorter way than `writev`, which
//! saves more than the copy costs.

use std::cell::RefCell;
use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::endpoint::Stream;

const SMALL: usize = 4_096;

pub(super) struct Gathering(pub Box<dyn Stream>);

impl AsyncRead for Gathering {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Gathering {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<Result<usize>> {
        thread_local!(static WHOLE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        match slices {
            [only] => self.poll_write(cx, only),
            _ if slices.iter().map(|slice| slice.len()).sum::<usize>() <= SMALL => WHOLE
                .with_borrow_mut(|whole| {
                    whole.clear();
                    slices.iter().for_each(|slice| whole.extend_from_slice(slice));
                    self.poll_write(cx, whole)
                }),
            _ => Pin::new(&mut self.0).poll_write_vectored(cx, slices),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
