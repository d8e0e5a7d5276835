//! What the console keeps of an agent's reports: indexed, and cut down to a bounded size.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tidegate_shared::file::{MAX_LABEL_CHARS, MAX_LABELS};
use tidegate_shared::protocol::{self, BreakerReport, EndedCanary, Hello, Rejection};
use tidegate_shared::rule::{Rule, check_name};

use super::contents::{CanaryContent, Contents};
use crate::model::{App, CanaryLimits};

pub(super) const MAX_HELLO_BYTES: usize = 64 << 10;
const MAX_ID_BYTES: usize = 128;
const MAX_TEXT_BYTES: usize = 1_000;
const MAX_ENDED: usize = 256;
/// Of notices, of breakers, and of cluster limits.
pub(super) const MAX_FOR_ONE_RULE: usize = 16;
/// An app's rules take at most this, and so do the canaries that stand in for them.
const MAX_CANARY_BYTES: usize = 16 << 20;

/// An agent's latest report. Maps are by rule id, and hold only rules that the app has.
#[derive(Default)]
pub(crate) struct Report {
    pub canaries: BTreeMap<String, HeldCanary>,
    pub ended: Vec<EndedCanary>,
    pub rejected: BTreeMap<String, Rejection>,
    pub expired: BTreeSet<String>,
    pub notices: BTreeMap<String, Vec<String>>,
    pub breakers: BTreeMap<String, Vec<BreakerReport>>,
    pub fallbacks: BTreeSet<String>,
    pub unheard: BTreeSet<String>,
    pub has_cluster_store: bool,
}

/// A canary in an agent's memory, or on its way there.
pub(crate) struct HeldCanary {
    pub token: String,
    pub base: String,
    /// None if this console cannot read it.
    pub rule: Option<Rule>,
    pub limits: CanaryLimits,
    /// Keeps `rule` at hand for the next report.
    pub(super) _content: Arc<CanaryContent>,
}

impl Report {
    pub(super) fn new(report: protocol::Report, app: &App, contents: &Contents) -> Self {
        let known = |id: &str| app.rules.contains_key(id);
        let mut kept = Self::default();
        let mut canary_bytes = 0;
        for canary in report.canaries.into_iter().filter(|it| known(&it.id)) {
            let (token, base) = (cut(&canary.token, MAX_ID_BYTES), cut(&canary.base, MAX_ID_BYTES));
            let content = contents.of(&canary.id, &token);
            canary_bytes += content.bytes(&canary.rule);
            let fits = canary_bytes <= MAX_CANARY_BYTES;
            let rule = fits.then(|| content.rule(&canary.rule)).flatten();
            let limits =
                CanaryLimits { ttl_ms: canary.ttl_ms, guard: canary.guard.map(Into::into) };
            let held = HeldCanary { token, base, rule, limits, _content: content };
            kept.canaries.insert(canary.id, held);
        }
        for ended in report.ended.into_iter().rev().filter(|it| known(&it.id)).take(MAX_ENDED) {
            let error = ended.error.map(|error| cut(&error, MAX_TEXT_BYTES));
            kept.ended.push(EndedCanary { token: cut(&ended.token, MAX_ID_BYTES), error, ..ended });
        }
        for Rejection { id, error, kept: revision } in report.rejected {
            if known(&id) {
                let error = cut(&error, MAX_TEXT_BYTES);
                let revision = revision.map(|revision| cut(&revision, MAX_ID_BYTES));
                kept.rejected.insert(id.clone(), Rejection { id, error, kept: revision });
            }
        }
        kept.expired = report.expired.into_iter().filter(|id| known(id)).collect();
        kept.fallbacks = report.fallbacks.into_iter().filter(|id| known(id)).collect();
        kept.unheard = report.unheard.into_iter().filter(|id| known(id)).collect();
        kept.has_cluster_store = report.has_cluster_store;
        for notice in report.notices.into_iter().filter(|it| known(&it.id)) {
            push(kept.notices.entry(notice.id).or_default(), cut(&notice.message, MAX_TEXT_BYTES));
        }
        for breaker in report.breakers.into_iter().filter(|it| known(&it.id)) {
            push(kept.breakers.entry(breaker.id.clone()).or_default(), breaker);
        }
        kept
    }

    pub fn ending_of(&self, token: &str) -> Option<&EndedCanary> {
        self.ended.iter().find(|ended| ended.token == token)
    }

    pub(super) fn has_the_canaries_of(&self, other: &Self) -> bool {
        let tokens = self.canaries.values().map(|canary| &canary.token);
        self.ended == other.ended && tokens.eq(other.canaries.values().map(|it| &it.token))
    }
}

/// Says what is wrong with a hello, briefly enough for a close frame.
pub(super) fn check_hello(hello: &Hello) -> Result<(), &'static str> {
    let too_long = |text: &String| text.chars().count() > MAX_LABEL_CHARS;
    if hello.protocol != protocol::VERSION {
        Err("this console speaks another version of the protocol; upgrade the older side")
    } else if check_name(&hello.machine) != Ok(&hello.machine) {
        Err("a machine's name must be 1 to 128 characters on one line, with no spaces around it")
    } else if !(1..=MAX_ID_BYTES).contains(&hello.process.len()) {
        Err("the process id must be 1 to 128 bytes")
    } else if hello.version.len() > MAX_ID_BYTES {
        Err("the version must be at most 128 bytes")
    } else if hello.labels.len() > MAX_LABELS {
        Err("a machine has at most 64 labels")
    } else if hello.labels.iter().any(|(key, value)| too_long(key) || too_long(value)) {
        Err("a label's key and value are at most 256 characters each")
    } else {
        Ok(())
    }
}

fn cut(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}

fn push<T>(list: &mut Vec<T>, item: T) {
    if list.len() < MAX_FOR_ONE_RULE {
        list.push(item);
    }
}
