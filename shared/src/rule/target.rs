//! Targets: which calls a rule is about.

mod overlap;

use std::ops::RangeInclusive;

use serde::Serialize;
use serde_json::{Value, json};

use super::condition::Verdict;
use super::read::{Node, Object, is_default};
use super::slips;
use super::wording::{shortened, some_of};
use super::{CallType, Condition, Key, Relation};
use crate::call::path::Pattern;
use crate::call::{
    Alias, Call, Fault, Field, Place, Subject, WebCall, split_signature, without_spaces,
};

const MAX_CONDITIONS: usize = 50;
pub(crate) const COMMON_METHODS: [&str; 7] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// A route or method, and conditions on the calls to it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Target {
    #[serde(flatten)]
    pub place: Place,
    #[serde(skip_serializing_if = "is_default")]
    pub relation: Relation,
    /// With none, every call to the place matches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl Target {
    pub(super) fn read(node: &Node, call_type: CallType) -> Option<Self> {
        if let Some(text) = node.value.as_str() {
            return node.fail(format!("must be an object; write {}", spelt_out(text, call_type)));
        }
        node.object(|object| {
            let place = match call_type {
                CallType::Web => Place::read_web(object),
                CallType::Method => Place::read_method(object),
            };
            let relation = object.or_default("relation", |node| node.word());
            let conditions = object.or_default("conditions", |node| {
                node.list(0..=MAX_CONDITIONS, |node| {
                    Condition::read(node, call_type, place.as_ref())
                })
            });
            let mut target = Self { place: place?, relation, conditions };
            if !node.is_to_run() {
                target.drop_compiled();
            }
            Some(target)
        })
    }

    /// `read` reads each item.
    pub(super) fn read_list(
        node: &Node,
        length: RangeInclusive<usize>,
        call_type: CallType,
        read: impl Fn(&Node) -> Option<Self>,
    ) -> Option<Vec<Self>> {
        match node.value.as_str().map(|text| spelt_out(text, call_type)) {
            Some(target) => node.fail(format!("must be a list of targets; write [{target}]")),
            None => node.list(length, read),
        }
    }

    pub(super) fn drop_compiled(&mut self) {
        if let Place::Web { path, .. } = &mut self.place {
            path.drop_compiled();
        }
        self.conditions.iter_mut().for_each(Condition::drop_compiled);
    }

    /// For each reading of a request's path, the place of the first target that it meets.
    #[cold]
    pub(crate) fn first_for_each_reading<'t>(targets: &'t [Self], call: &Call) -> Vec<&'t Place> {
        let first =
            |reading| targets.iter().find(|it| it.place.takes_path(reading) && it.matches(call));
        let readings = call.request().into_iter().flat_map(WebCall::readings);
        readings.filter_map(first).map(|target| &target.place).collect()
    }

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
            some_of(self.conditions.iter().map(Condition::in_words), self.relation.as_str());
        format!("{place} (where {conditions})")
    }

    /// The same where the noun is understood, such as "/checkout" for "requests to /checkout".
    pub(super) fn in_brief(&self) -> String {
        let words = self.in_words();
        let brief = words.strip_prefix("requests to ").or(words.strip_prefix("calls to "));
        brief.unwrap_or(&words).to_owned()
    }

    pub(crate) fn matches(&self, call: &Call) -> bool {
        self.place.matches(call) && self.conditions_hold(call)
    }

    /// As an exception, a target must match however the service reads the call.
    pub(crate) fn exempts(&self, call: &Call) -> bool {
        self.place.always_matches(call)
            && self.joins(|condition| condition.judge(call, &self.place) == Verdict::Holds)
    }

    /// Why it matches, if it does so only because a condition's key cannot be read.
    pub(super) fn doubt(&self, call: &Call) -> Option<Fault> {
        let fault = |condition: &Condition| call.fault_of(&condition.key, &self.place);
        let is_known = |it: &Condition| fault(it).is_none() && it.holds(call, &self.place);
        let is_in_doubt = self.matches(call) && !self.joins(is_known);
        self.conditions.iter().filter(|_| is_in_doubt).find_map(fault)
    }

    pub(crate) fn conditions_hold(&self, call: &Call) -> bool {
        self.joins(|condition| condition.holds(call, &self.place))
    }

    pub(super) fn joins(&self, holds: impl Fn(&Condition) -> bool) -> bool {
        match self.relation {
            Relation::And => self.conditions.iter().all(holds),
            Relation::Or => self.conditions.is_empty() || self.conditions.iter().any(holds),
        }
    }
}

impl Place {
    fn read_web(object: &Object) -> Option<Self> {
        let path = object.required("path", |node| {
            node.spelt(Pattern::parse, |path| slips::in_path(path, &COMMON_METHODS))
        });
        let methods =
            object.or_default("methods", |node| node.list(0..=32, |node| node.parsed(http_method)));
        let case_sensitive = object.or_default("case_sensitive", |node| node.flag());
        Some(Self::Web { path: path?, methods, case_sensitive })
    }

    fn read_method(object: &Object) -> Option<Self> {
        let interface = object.required("interface", |node| {
            node.spelt(interface_name, |it| slips::in_code(it).or_else(|| slips::in_interface(it)))
        });
        let method = object.required("method", |node| {
            let owner = interface.as_deref().unwrap_or_default();
            node.spelt(method_name, |it| slips::in_code(it).or_else(|| slips::in_method(owner, it)))
        });
        Some(Self::Method { interface: interface?, method: method? })
    }

    pub(crate) fn matches(&self, call: &Call) -> bool {
        match (self, &call.subject, call.request()) {
            (Self::Web { .. }, _, Some(web)) => {
                web.readings().any(|reading| self.takes_path(reading))
                    && (self.takes_method(web.method) || self.takes_an_override(web))
            }
            (Self::Method { interface, method }, Subject::Method(called), _) => {
                let (name, signature) = split_signature(method);
                let same_signature = |own: &str| {
                    called
                        .signature
                        .is_some_and(|given| given == own || without_spaces(given).eq(own.chars()))
                };
                interface == called.interface
                    && (name == "*" || called.is_named(name) || called.alias == Alias::Any)
                    && signature.is_none_or(same_signature)
            }
            _ => false,
        }
    }

    fn takes_an_override(&self, web: &WebCall) -> bool {
        let takes = |method: &Field| method.fault().is_some() || self.takes_method(&method.text());
        web.method_overrides().any(takes)
    }

    /// Whether it matches every reading of a request's path, and every method that it names.
    fn always_matches(&self, call: &Call) -> bool {
        if let (Self::Method { method, .. }, Subject::Method(called)) = (self, &call.subject) {
            let name = split_signature(method).0;
            return (name == "*" || called.is_named(name)) && self.matches(call);
        }
        let (Self::Web { methods, .. }, Some(web)) = (self, call.request()) else {
            return false;
        };
        web.readings().all(|reading| self.takes_path(reading))
            && self.takes_method(web.method)
            && (methods.is_empty()
                || web.method_overrides().all(|it| self.takes_method(&it.text())))
    }

    /// Why calls to this place never have `key`, if that is so.
    pub(super) fn lacks(&self, key: &Key) -> Option<String> {
        match (self, key) {
            (Self::Web { path, .. }, Key::Segment(name)) if !path.has_name(name) => {
                Some(format!("needs {{{name}}} in the target's path"))
            }
            _ => None,
        }
    }
}

/// The target that a bare `/checkout`, `POST /checkout` or `com.acme.Orders.place` stands for.
fn spelt_out(text: &str, call_type: CallType) -> Value {
    let text = shortened(text.trim());
    let name = split_signature(&text).0;
    match (call_type, text.split_once(' '), name.rfind(['.', '#', ':', '/'])) {
        (CallType::Web, Some((method, path)), _) if COMMON_METHODS.contains(&method) => {
            json!({"path": path, "methods": [method]})
        }
        (CallType::Web, ..) => json!({"path": text}),
        (CallType::Method, _, Some(at)) if !name[at + 1..].starts_with(char::is_uppercase) => {
            json!({"interface": text[..at], "method": text[at + 1..]})
        }
        (CallType::Method, ..) => json!({"interface": text, "method": "*"}),
    }
}

fn http_method(text: &str) -> Result<String, &'static str> {
    let is_token = !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphabetic() || b == b'-');
    // Others exist, such as PURGE, but none of them is one slip away from a common one.
    let is_slip = |method: &str| {
        COMMON_METHODS.iter().any(|common| strsim::damerau_levenshtein(method, common) == 1)
    };
    match text.to_ascii_uppercase() {
        method if method.len() < 10 && is_slip(&method) => {
            Err("looks misspelt; the usual methods are GET, POST, PUT, PATCH and DELETE")
        }
        any if ["*", "ANY", "ALL"].contains(&any.as_str()) => {
            Err("is not a method; list none to match all")
        }
        method if is_token => Ok(method),
        _ => Err("must be one HTTP method, such as GET"),
    }
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty()
        && !text.contains(|c: char| c.is_whitespace() || c.is_control() || "*()".contains(c))
}

fn interface_name(text: &str) -> Result<String, &'static str> {
    (is_identifier(text).then(|| text.to_owned()))
        .ok_or("must be one full name, as in com.acme.Orders, with no spaces or *")
}

fn method_name(text: &str) -> Result<String, &'static str> {
    let written_name = text.split('(').next().unwrap_or_default().trim_end();
    let method: String = without_spaces(text).collect();
    let closed = match split_signature(&method) {
        (_, Some(signature)) => !signature.contains(|c: char| c.is_control() || "()".contains(c)),
        (_, None) => !method.contains('('),
    };
    (method == "*" || (is_identifier(written_name) && closed))
        .then_some(method)
        .ok_or("must be a name, a name with its signature as in place(java.lang.String,int), or *")
}
