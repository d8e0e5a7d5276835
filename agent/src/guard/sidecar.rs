//! What the sidecar needs of a guard, and the library does not offer.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tidegate_shared::call::Fault;
use tidegate_shared::description::Description;
use tidegate_shared::engine::{Engine, Remaining};
use tidegate_shared::file::RulesFile;
use tidegate_shared::forwarded::TrustedProxies;
use tidegate_shared::protocol::{Notice, Reference};
use tidegate_shared::time::Nanos;

use super::Guard;
use super::call::{Call, Waiting};
use crate::http::RequestKind;
use crate::{Refusal, clock};

impl Guard {
    /// A call that the check API was told of.
    pub(crate) fn described<'a>(&'a self, description: &'a Description) -> Call<'a> {
        let facts = self.0.web.complete(description.call(), description.headers());
        Call::new(self, facts, RequestKind::Web)
    }

    /// An earlier refusal, if its rule is still in force.
    pub(crate) fn refusal(
        &self,
        rule_id: &str,
        retry_after: Option<Nanos>,
        fault: Option<Fault>,
        kind: RequestKind,
        reference: Reference,
    ) -> Option<Refusal> {
        let rule = self.0.core.engine.load().by_id(rule_id)?.active().clone();
        Some(Refusal { rule, retry_after, fault, kind, reference })
    }

    pub(crate) fn proxies(&self) -> &TrustedProxies {
        &self.0.web.proxies
    }

    pub(crate) fn run_file(&self, file: RulesFile) {
        self.0.core.journal.is_off.store(true, Relaxed);
        self.0.core.change(|rule_set| rule_set.replace(file));
    }

    /// Runs the file unless the console or the cache has given rules, and says whether it does.
    pub(crate) fn run_fallback(&self, file: RulesFile) -> bool {
        let mut runs = false;
        self.0.core.change(|rule_set| {
            runs = rule_set.is_fallback || !self.holds_rules();
            if runs {
                rule_set.replace(file);
                rule_set.is_fallback = true;
                // A disable that the console recorded earlier does not undo what these count.
                rule_set.rules.values_mut().for_each(|state| state.disabled_at = u64::MAX);
            }
        });
        runs
    }

    pub(crate) fn runs_fallback(&self) -> bool {
        self.0.core.rule_set.lock().is_fallback
    }

    pub(crate) fn notices(&self) -> Vec<Notice> {
        self.0.core.report().notices
    }

    pub(crate) fn cap_waiting_calls(&self, most: u64) {
        self.0.core.engine.load().host().cap_waiting_calls(most);
    }

    /// The rules in force, to look at briefly.
    pub(crate) fn engine(&self) -> arc_swap::Guard<Arc<Engine>> {
        self.0.core.engine.load()
    }

    pub(crate) fn engine_for_metrics(&self) -> Arc<Engine> {
        self.0.core.engine.load_full()
    }
}

impl Call<'_> {
    /// The rate limit that has least left for this call, and its rule's name as a header may show it.
    pub(crate) fn tightest_rate(&self) -> Option<(Option<String>, Remaining)> {
        let engine = self.agent.core.engine.load();
        let (running, remaining) = engine.tightest_rate(&self.facts, clock::now())?;
        Some((self.agent.web.rule_name(&running.rule().name).map(Cow::into_owned), remaining))
    }
}

impl Waiting {
    pub(crate) fn awaits_keeper(&self) -> bool {
        self.inner.awaits_keeper()
    }
}
