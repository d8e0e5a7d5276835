//! Holds drafts in bounded memory, so that no user's drafts crowd out those of a thriftier one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::HeaderValue;
use parking_lot::Mutex;

const LIFE: Duration = Duration::from_secs(12 * 3600);
/// Room for the largest import, and for many rules beside it.
const MAX_BYTES: usize = 24 << 20;
const MAX_PER_OWNER: usize = 64;

/// Owns a draft until its browser logs in and opens it. No user has this name.
pub const NOBODY: &str = "";

/// A form as it was posted.
#[derive(Clone)]
pub struct Draft {
    pub content_type: Option<HeaderValue>,
    pub form: Bytes,
}

/// Oldest first.
#[derive(Clone, Default)]
pub struct Drafts(Arc<Mutex<VecDeque<Kept>>>);

struct Kept {
    owner: String,
    address: String,
    since: Instant,
    draft: Draft,
}

impl Drafts {
    pub(super) fn keep(&self, owner: &str, address: &str, draft: Draft) {
        let mut all = self.0.lock();
        all.retain(|it| it.since.elapsed() < LIFE && (it.owner != owner || it.address != address));
        let (owner, address) = (owner.to_owned(), address.to_owned());
        all.push_back(Kept { owner, address, since: Instant::now(), draft });
        while let Some(position) = first_to_go(&all) {
            all.remove(position);
        }
    }

    pub(super) fn find(&self, user: &str, browser: Option<&str>, address: &str) -> Option<Draft> {
        let mut all = self.0.lock();
        all.retain(|it| it.since.elapsed() < LIFE);
        let unowned = browser.map(|browser| unowned(browser, address));
        let kept = all.iter_mut().find(|it| match &*it.owner {
            NOBODY => unowned.as_ref() == Some(&it.address),
            owner => owner == user && it.address == address,
        })?;
        (kept.owner, kept.address) = (user.to_owned(), address.to_owned());
        Some(kept.draft.clone())
    }
}

/// Where a draft is kept while it is [`NOBODY`]'s.
pub(super) fn unowned(browser: &str, address: &str) -> String {
    format!("{browser} {address}")
}

/// The oldest draft of an owner who has too many or, if memory is short, of the one who uses most.
fn first_to_go(all: &VecDeque<Kept>) -> Option<usize> {
    let mut owners = BTreeMap::<&str, (usize, usize)>::new();
    for Kept { owner, address, draft, .. } in all {
        let (drafts, bytes) = owners.entry(owner).or_default();
        *drafts += 1;
        *bytes += address.len() + draft.form.len();
        *bytes += draft.content_type.as_ref().map_or(0, HeaderValue::len);
    }
    let is_full = owners.values().map(|(_, bytes)| bytes).sum::<usize>() > MAX_BYTES;
    let largest = owners.iter().max_by_key(|(_, (_, bytes))| *bytes).filter(|_| is_full);
    let (owner, _) = owners.iter().find(|(_, (drafts, _))| *drafts > MAX_PER_OWNER).or(largest)?;
    all.iter().position(|it| it.owner == *owner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_drafts_pushes_out_only_its_senders_own() {
        for bytes in [10, 5 << 20] {
            let (drafts, form) = (Drafts::default(), Bytes::from(vec![0; bytes]));
            drafts.keep("ann", "/a", Draft { content_type: None, form: "name=a".into() });
            for number in 0..100 {
                let draft = Draft { content_type: None, form: form.clone() };
                drafts.keep("bob", &format!("/{number}"), draft);
            }
            assert!(drafts.find("ann", None, "/a").is_some());
            assert!(drafts.find("bob", None, "/99").is_some());
            assert_eq!(drafts.0.lock().len(), 1 + MAX_PER_OWNER.min(MAX_BYTES / bytes));
        }
    }
}
