//! Decides a call that came over a connection, which may wait only while its client and the memory
//! budget allow.

use tidegate_shared::call::Call;
use tidegate_shared::engine::Permit;
use tidegate_shared::time::Nanos;

use crate::Refusal;
use crate::core::{Core, Entry};
use crate::server::OpenCall;

/// Why a queued call got no decision.
pub(super) enum Unserved {
    HungUp,
    Full,
}

/// A call whose turn would come after `deadline` is refused at once. `outgrown` ends if the call
/// has come to hold more than it may.
pub(super) async fn decide(
    core: &Core,
    call: &mut Call<'_>,
    open: &OpenCall,
    deadline: Option<Nanos>,
    outgrown: impl Future<Output = ()>,
) -> Result<Result<Permit, Refusal>, Unserved> {
    let waiting = match core.decide(call) {
        Entry::Decided(decided) => return Ok(decided),
        Entry::Queued(waiting) => waiting,
    };
    let call = &*call;
    // A keeper answers at once, or is done without. That is no queue.
    if waiting.awaits_keeper() {
        return Ok(Box::pin(core.wait(waiting, call, deadline)).await);
    }
    Box::pin(async {
        let _wait = open.wait();
        let turn = async {
            if deadline != Some(Nanos::ZERO) && !open.can_wait() {
                return Err(Unserved::Full);
            }
            let decided = core.wait(waiting, call, deadline).await;
            if decided.is_ok() && open.has_hung_up() { Err(Unserved::HungUp) } else { Ok(decided) }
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
