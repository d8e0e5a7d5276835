//! Decides a call that came over a connection, which may wait only while its client and the memory
//! budget allow.

use tidegate_shared::time::Nanos;

use crate::server::OpenCall;
use crate::{Call, Permit, Refusal};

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
    let waiting = match call.decide().or_waiting() {
        Ok(decided) => return Ok(decided),
        Err(waiting) => waiting,
    };
    // A keeper answers at once, or is done without. That is no queue.
    if waiting.awaits_keeper() {
        return Ok(Box::pin(call.wait(waiting)).await);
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
