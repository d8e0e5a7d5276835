//! The signals that both programs take.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Starts to catch SIGTERM and Ctrl-C now, and returns a future that waits for either.
#[cfg(unix)]
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Waits for Ctrl-C.
#[cfg(not(unix))]
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// For a process with no file to read again. A signal that reloads one must not kill another.
pub fn ignore_sighups(note: &'static str) -> io::Result<()> {
    let mut sighups = Sighups::listen()?;
    tokio::spawn(async move {
        loop {
            sighups.next().await;
            tracing::info!("{note}");
        }
    });
    Ok(())
}

pub(crate) struct Sighups(#[cfg(unix)] Signal);

impl Sighups {
    pub fn listen() -> io::Result<Self> {
        Ok(Self(
            #[cfg(unix)]
            signal(SignalKind::hangup())?,
        ))
    }

    pub async fn next(&mut self) {
        #[cfg(unix)]
        self.0.recv().await;
        #[cfg(not(unix))]
        std::future::pending::<()>().await;
    }
}
