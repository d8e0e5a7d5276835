//! Decides a call that came over a connection, which may wait only while its client and the memory
//! budget allow.

use std::future::pending;

use tidegate_shared::engine;
use tidegate_shared::time::Nanos;

use crate::server::OpenCall;
use crate::{Call, Permit, Refusal, clock};

/// Why a queued call got no decision.
pub(super) enum Unserved {
    HungUp,
    Full,
}

/// `outgrown` ends if the call has come to hold more than it may.
pub(super) async fn decide(
    call: &mut Call<'_>,
    open: &OpenCall,
    outgrown: impl Future<Output = ()>,
) -> Result<Result<Permit, Refusal>, Unserved> {
    let mut waiting = match call.decide().or_waiting() {
        Ok(decided) => return Ok(decided),
        Err(waiting) => waiting,
    };
    // A keeper answers at once, or is done without. That is no queue, but one may follow it.
    if waiting.awaits_keeper() {
        let asked = clock::now();
        let asking = call.wait_while(waiting, pending(), engine::Waiting::awaits_keeper);
        waiting = match Box::pin(asking).await {
            Ok(decided) => return Ok(decided),
            Err(waiting) => waiting,
        };
        call.max_wait = call.max_wait.map(|time| time - (clock::now() - asked));
    }
    Box::pin(async {
        let _wait = open.wait();
        let turn = async {
            if call.max_wait != Some(Nanos::ZERO) && !open.can_wait() {
                return Err(Unserved::Full);
            }
            match call.wait(waiting).await {
                Ok(permit) if open.has_hung_up() => {
                    permit.release();
                    Err(Unserved::HungUp)
                }
                decided => Ok(decided),
            }
        };
        tokio::select! {
            biased;
            () = outgrown => Err(Unserved::Full),
            decided = turn => decided,
            () = open.hang_up() => Err(Unserved::HungUp),
        }
    })
    .await
}
