//! The agents that are being refused for their token, as after a restore. Nothing here is proved:
//! anyone who can reach the console chooses these names, so they are only ever shown.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// An agent tries again every 5 s at most, so one that is silent this long has gone.
pub(super) const REFUSAL_LASTS: Duration = Duration::from_secs(20);
const MAX_CLAIMS: usize = 2_000;

#[derive(Default)]
pub(crate) struct Refusals(Mutex<BTreeMap<Claim, Instant>>);

/// Who a client says that it is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim {
    pub app: String,
    /// None if it did not say.
    pub machine: Option<String>,
    pub address: IpAddr,
}

impl Refusals {
    /// With no room, those that are listed stay, so that a flood of names hides none of them.
    pub fn add(&self, claim: Claim) {
        let mut claims = self.0.lock();
        if claims.len() >= MAX_CLAIMS {
            claims.retain(|_, at| at.elapsed() < REFUSAL_LASTS);
        }
        if claims.len() < MAX_CLAIMS || claims.contains_key(&claim) {
            claims.insert(claim, Instant::now());
        }
    }

    pub fn remove(&self, claim: &Claim) {
        self.0.lock().remove(claim);
    }

    /// By app, and then by name.
    pub fn of(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Claim> {
        let claims = self.0.lock();
        let live = claims.iter().filter(|(_, at)| at.elapsed() < REFUSAL_LASTS);
        live.map(|(claim, _)| claim).filter(|claim| is_wanted(&claim.app)).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_names_takes_bounded_memory_and_pushes_out_only_those_that_have_gone() {
        let claim = |name: &str| Claim {
            app: "shop".to_owned(),
            machine: Some(name.to_owned()),
            address: [192, 0, 2, 1].into(),
        };
        let refusals = Refusals::default();
        refusals.0.lock().insert(claim("gone"), Instant::now() - REFUSAL_LASTS);
        refusals.add(claim("web-1"));
        assert_eq!(refusals.of(|_| true).len(), 1);
        (0..MAX_CLAIMS + 10).for_each(|number| refusals.add(claim(&number.to_string())));
        let listed = refusals.of(|_| true);
        assert_eq!((listed.len(), refusals.0.lock().len()), (MAX_CLAIMS, MAX_CLAIMS));
        assert!(listed.contains(&claim("web-1")));
    }
}
