//! Which actions a rule can answer with.

use http::{HeaderMap, Uri};

use super::action::{Action, REFUSED};
use super::{CallType, Definition, Problems, Target};
use crate::call::{Call, Key, Place, WebCall};

impl Definition {
    /// Checks that this rule can answer with `action`: its own, or the behaviour that it names.
    pub fn accepts(&self, action: &Action) -> Result<(), Problems> {
        use Action::*;
        let (field, why) = match (self.call_type, action) {
            (CallType::Web, Exception { .. } | Value { .. }) => (
                "kind",
                "is for method rules; a web rule can answer with text, json, xml or a redirect",
            ),
            (CallType::Method, Text { .. } | Json { .. } | Xml { .. } | Redirect { .. }) => {
                ("kind", "is for web rules; a method rule can answer with an exception or a value")
            }
            (CallType::Method, _) if action.status() != REFUSED => {
                ("status", "is for web rules; remove it")
            }
            (CallType::Method, _) if action.headers().next().is_some() => {
                ("headers", "is for web rules; remove it")
            }
            (_, Redirect { url, status, .. }) if self.would_match_again(url, *status) => (
                "url",
                "leads back to this rule, so clients would loop; add it as an exception, or choose another",
            ),
            _ => return Ok(()),
        };
        Err(match self.action {
            Behavior { .. } => Problems::one(
                "action.name",
                format!("is a behaviour that cannot work here: its {field} {why}"),
            ),
            _ => Problems::one(format!("action.{field}"), why),
        })
    }

    /// The same client follows the redirect, so conditions on anything but the URL may hold again.
    fn would_match_again(&self, url: &str, status: u16) -> bool {
        let Ok(uri) = url.parse::<Uri>() else { return false };
        let headers = HeaderMap::new();
        let matches = |target: &Target, unknown: bool| {
            let Place::Web { methods, .. } = &target.place else { return false };
            let kept_method = methods.first().filter(|_| unknown && matches!(status, 307 | 308));
            let call =
                Call::web(WebCall::new(kept_method.map_or("GET", String::as_str), &uri, &headers));
            target.place.matches(&call)
                && target.joins(|condition| match condition.key {
                    Key::Path | Key::Segment(_) | Key::Query(_) | Key::Method => {
                        condition.holds(&call, &target.place)
                    }
                    Key::Host if uri.host().is_some() => condition.holds(&call, &target.place),
                    _ => unknown,
                })
        };
        // Another host is taken to be another service, unless the target is about that host.
        let same_service = |target: &&Target| {
            uri.host().is_none()
                || target.conditions.iter().any(|condition| condition.key == Key::Host)
        };
        self.targets.iter().filter(same_service).any(|target| matches(target, true))
            && !self.except.iter().any(|target| matches(target, false))
    }
}
