//! A rule as plain sentences.

use std::collections::BTreeSet;

use super::wording::{shortened, some_of};
use super::{Action, CallType, Definition, Mode, Target, Traffic};

impl Definition {
    /// The rule in plain words, such as "Allow 100 POST /checkout a second on each machine;
    /// answer the rest with 429."
    pub fn sentence(&self) -> String {
        let subject = some_of(self.targets.iter().map(Target::in_words), "or");
        let mut clauses = vec![self.limits[0].in_words(&subject, &subject)];
        clauses.extend(self.limits[1..].iter().map(|limit| limit.in_words("calls", "them")));
        let refused = match &self.limits[..] {
            [limit] if limit.allows_a_number() => "the rest",
            _ => "refused calls",
        };
        clauses.push(match self.mode {
            Mode::Block => {
                format!("answer {refused} with {}", self.action.in_words(self.call_type))
            }
            // An adaptive limit learns by holding calls back, which a monitor never does.
            Mode::Monitor => match (self.adaptive(), self.limits.len()) {
                (None, _) => "only count what this would refuse",
                (Some(_), 1) => "but as a monitor, only measure the calls",
                (Some(_), _) => {
                    "only count what the limits other than the adaptive one would refuse"
                }
            }
            .to_owned(),
        });
        let mut text = clauses.join("; ") + ".";
        text[..1].make_ascii_uppercase();
        if !self.except.is_empty() {
            let exceptions = some_of(self.except.iter().map(Target::in_words), "or");
            text += &format!(" Never applies to {exceptions}.");
        }
        let is_method = self.call_type == CallType::Method;
        let keys = self.keys().filter(|key| is_method && key.needs_a_request());
        let keys = BTreeSet::from_iter(keys.map(ToString::to_string));
        if !keys.is_empty() {
            text += &format!(" Only gRPC calls have {}.", some_of(keys.into_iter(), "or"));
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
