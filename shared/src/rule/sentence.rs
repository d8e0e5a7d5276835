//! A rule as plain sentences.

use serde_json::Value;

use super::wording::{shortened, some_of};
use super::*;
use crate::call::text_of;

impl Definition {
    /// The rule in plain words, such as "Allow 100 POST /checkout a second on each machine;
    /// answer the rest with 429."
    pub fn sentence(&self) -> String {
        let subject = some_of(self.targets.iter().map(Target::in_words), "or");
        let mut clauses = Vec::new();
        for (index, limit) in self.limits.iter().enumerate() {
            clauses.push(match index {
                0 => limit.in_words(&subject, &subject),
                _ => limit.in_words("calls", "them"),
            });
        }
        let refused = match &self.limits[..] {
            [limit] if limit.allows_a_number() => "the rest",
            _ => "refused calls",
        };
        clauses.push(match self.mode {
            Mode::Block => {
                format!("answer {refused} with {}", self.action.in_words(self.call_type))
            }
            Mode::Monitor => "only count what this would refuse".to_owned(),
        });
        let mut text = clauses.join("; ") + ".";
        text[..1].make_ascii_uppercase();
        if !self.except.is_empty() {
            text += &format!(
                " Never applies to {}.",
                some_of(self.except.iter().map(Target::in_words), "or")
            );
        }
        if let Some(time) = self.expires_at {
            text += &format!(" Ends at {} UTC.", time.strftime("%Y-%m-%d %H:%M:%S"));
        }
        text + match self.traffic {
            Traffic::All => "",
            Traffic::Normal => " Load-test traffic is exempt.",
            Traffic::Stress => " Applies to load-test traffic only.",
        }
    }
}

impl Target {
    /// Such as "POST /checkout where query.plan is free".
    pub fn in_words(&self) -> String {
        let place = match &self.place {
            Place::Web { path, methods, .. } if methods.is_empty() => {
                format!("requests to {}", path.as_str())
            }
            Place::Web { path, methods, .. } => format!("{} {}", methods.join("/"), path.as_str()),
            Place::Method { interface, method } => format!("calls to {interface}.{method}"),
        };
        if self.conditions.is_empty() {
            return place;
        }
        let conditions =
            some_of(self.conditions.iter().map(condition_in_words), self.relation.as_str());
        format!("{place} (where {conditions})")
    }
}

pub(super) fn condition_in_words(condition: &Condition) -> String {
    let verb = match condition.op {
        Operator::Eq | Operator::In => "is",
        Operator::NotIn if condition.value.get(2).is_some() => "is none of",
        Operator::Ne | Operator::NotIn => "is not",
        Operator::Prefix => "starts with",
        Operator::Contains => "contains",
        Operator::Regex => "matches",
        Operator::Gt => "is over",
        Operator::Ge => "is at least",
        Operator::Lt => "is under",
        Operator::Le => "is at most",
        Operator::Cidr => "is in",
        Operator::NotCidr => "is not in",
        Operator::Present => "is present",
        Operator::Absent => "is absent",
    };
    let shown = |value: &Value| match text_of(value) {
        text if text.is_empty() => "empty".to_owned(),
        text => shortened(&text),
    };
    match &condition.value {
        Value::Null => format!("{} {verb}", condition.key),
        Value::Array(items) => {
            format!("{} {verb} {}", condition.key, some_of(items.iter().map(shown), "or"))
        }
        value => format!("{} {verb} {}", condition.key, shown(value)),
    }
}

impl Action {
    /// What a refused call gets, such as "429" or "a redirect to /busy".
    #[doc(hidden)]
    pub fn in_words(&self, call_type: CallType) -> String {
        let status = self.status();
        match (self, call_type) {
            (Self::Default { .. }, CallType::Web) => status.to_string(),
            (Self::Default { .. }, CallType::Method) => "a refusal".to_owned(),
            (Self::Empty { .. }, CallType::Web) => format!("an empty {status}"),
            (Self::Empty { .. }, CallType::Method) => "no value and no error".to_owned(),
            (Self::Text { .. }, _) => format!("{status} and text"),
            (Self::Json { .. }, _) => format!("{status} and JSON"),
            (Self::Xml { .. }, _) => format!("{status} and XML"),
            (Self::Redirect { url, .. }, _) => format!("a redirect to {}", shortened(url)),
            (Self::Exception { message, .. }, _) => {
                format!("the exception “{}”", shortened(message))
            }
            (Self::Value { value, .. }, _) => {
                format!("the value {}", shortened(&value.to_string()))
            }
            (Self::Behavior { name }, _) => format!("the behaviour “{name}”"),
        }
    }
}
