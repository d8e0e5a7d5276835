//! Canaries' content, parsed once for each push however many reports repeat it. Parsing compiles
//! a rule's regexes, which can take milliseconds and megabytes.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use serde_json::Value;
use tidegate_shared::rule::Rule;

/// By rule id and token. An entry lives for as long as some machine holds its canary.
#[derive(Default)]
pub(super) struct Contents(Mutex<HashMap<(String, String), Weak<CanaryContent>>>);

/// Filled in by the first who needs it, outside the lock that everyone else needs.
#[derive(Default)]
pub(super) struct CanaryContent {
    bytes: OnceLock<usize>,
    rule: OnceLock<Option<Rule>>,
}

impl Contents {
    pub fn of(&self, id: &str, token: &str) -> Arc<CanaryContent> {
        let key = (id.to_owned(), token.to_owned());
        let mut known = self.0.lock();
        if let Some(content) = known.get(&key).and_then(Weak::upgrade) {
            return content;
        }
        if known.len() == known.capacity() {
            known.retain(|_, content| content.strong_count() > 0);
        }
        let content = Arc::default();
        known.insert(key, Arc::downgrade(&content));
        content
    }

    /// For a new push, whose rule is parsed already.
    pub fn add(&self, id: &str, token: &str, rule: &Rule) -> Arc<CanaryContent> {
        let content = self.of(id, token);
        content.rule.get_or_init(|| Some(rule.clone()));
        content
    }
}

impl CanaryContent {
    pub fn bytes(&self, json: &Value) -> usize {
        *self.bytes.get_or_init(|| json.to_string().len())
    }

    /// None if this console cannot read it.
    pub fn rule(&self, json: &Value) -> Option<Rule> {
        self.rule.get_or_init(|| Rule::from_kept(json).ok()).clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fleet::report::Report;
    use crate::model::{App, StoredRule};

    #[test]
    fn reports_of_one_token_share_one_parsed_rule_and_leave_nothing_behind() {
        let mut app = App::default();
        app.rules.insert("id".to_owned(), Arc::new(StoredRule::named("a")));
        let contents = Contents::default();
        let report = |token: &str| {
            let rule = json!({"name": "a", "type": "web", "targets": [{"path": "/"}],
                              "limits": [{"kind": "hint"}]});
            let json =
                json!({"canaries": [{"id": "id", "token": token, "base": "b", "rule": rule}]});
            Report::new(serde_json::from_value(json).unwrap(), &app, &contents)
        };
        let address =
            |report: &Report| std::ptr::from_ref(&**report.canaries["id"].rule.as_ref().unwrap());

        let (first, again, other) = (report("one"), report("one"), report("two"));
        assert_eq!(address(&first), address(&again));
        assert_ne!(address(&first), address(&other));

        (0..1_000).for_each(|number| drop(report(&number.to_string())));
        assert!(contents.0.lock().len() < 20);
        assert_eq!(address(&first), address(&report("one")));
    }
}
