//! What a keeper last served to one process. A machine that gave up on an answer asks for this, so
//! that a stall neither counts a debt twice nor strands the permits that it never received.

use crate::protocol::cluster::{Reply, Request};

#[derive(Default)]
pub(super) struct Receipt {
    served: u64,
    /// Stamps and permits.
    granted: Vec<(u64, u64)>,
    /// A request that its machine has given up on. It may still come, over an older connection.
    disowned: u64,
}

impl Receipt {
    pub fn is_disowned(&self, request: &Request) -> bool {
        request.serial != 0 && request.serial == self.disowned
    }

    pub fn note(&mut self, request: &Request, reply: &mut Reply) {
        if !reply.grants.is_empty() {
            self.served = request.serial;
            self.granted = reply.grants.iter().map(|grant| (grant.stamp, grant.permits)).collect();
        } else if request.disowns != 0 {
            (self.disowned, reply.last_served) = (request.disowns, self.served);
            if self.served == request.disowns {
                reply.missed.clone_from(&self.granted);
            }
        }
    }
}
