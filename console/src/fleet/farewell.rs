//! The last word to an agent whose app was removed: a snapshot with no rules.
//!
//! An agent that is only refused keeps its rules, as it must when a console has lost its database.

use std::sync::Arc;

use futures_util::StreamExt;
use hyper::upgrade::OnUpgrade;
use tidegate_shared::protocol::{Body, DEAD_AFTER, Snapshot, ToAgent, ToConsole};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::liveness::Liveness;
use super::wire::{self, Reader, Writer, frame};

/// The snapshot's id. It is always the same, so that an agent which has it is not sent it again.
const REMOVED: &str = "removed";

pub(crate) async fn bid_farewell(upgrade: OnUpgrade, liveness: Arc<Liveness>) {
    let Ok(socket) = upgrade.await else { return };
    let (mut reader, mut writer) = wire::split(socket, Arc::default(), liveness).await;
    let _tries_again =
        tokio::time::timeout(DEAD_AFTER, clear_rules(&mut reader, &mut writer)).await;
    writer.close(CloseCode::Policy, "the app was removed, with all of its rules").await;
}

async fn clear_rules(reader: &mut Reader, writer: &mut Writer) -> Result<(), &'static str> {
    while let Some(Ok(message)) = reader.next().await {
        let Message::Text(text) = message else { continue };
        let Ok(ToConsole::Report(report)) = wire::parse(&text) else { continue };
        if report.snapshot.as_deref() == Some(REMOVED) {
            break;
        }
        let body = Body { id: REMOVED.to_owned(), ..Body::default() };
        let part = Snapshot { id: REMOVED.to_owned(), ..Snapshot::default() };
        for message in [ToAgent::Body(body), ToAgent::Snapshot(part)] {
            writer.send(frame(&message)).await?;
        }
    }
    Ok(())
}
