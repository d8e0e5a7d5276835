//! A call as the engine sees it, and how keys read it. A call borrows everything it describes.

mod alias;
mod argument;
mod body;
mod fault;
mod field;
mod form;
mod glob;
pub mod header;
mod json;
mod key;
mod method;
pub(crate) mod number;
pub(crate) mod path;
mod place;
mod web;

use std::borrow::Cow;

pub use alias::Alias;
pub use argument::{Argument, ArgumentValue};
pub use body::{Args, Body, Content, EncodedArgs};
pub use fault::{Fault, MAX_VALUES};
pub(crate) use field::{Field, Fields, client_of, text_of, trimmed};
use field::{follow, item, texts};
pub(crate) use glob::fold;
use header::Texts;
use http::HeaderName;
pub use key::Key;
pub(crate) use place::without_spaces;
pub use place::{Place, split_signature};
use serde_json::Value;
pub use web::WebCall;

/// One request or method call.
pub struct Call<'a> {
    pub subject: Subject<'a>,
    /// The request that brought a method call. Web rules apply to it too, or a client could dodge
    /// them by claiming to speak gRPC.
    pub carrier: Option<Box<WebCall<'a>>>,
    /// The calling service.
    pub caller: Option<&'a str>,
    /// The entry point of the call chain.
    pub entry: Option<&'a str>,
    /// Whether this is load-test traffic.
    pub stress: bool,
    /// How many calls this one stands for in latencies and lists of the busiest. At 0 it is left
    /// out of them. No decision depends on it.
    pub weight: u32,
    /// How many calls a rate limit counts it as. A gateway can ask for more than one.
    pub hits: u64,
    /// Whether its end will be reported. A gateway's never is, so an `adaptive` limit leaves it be.
    pub has_end: bool,
    /// The rules that are to judge it now.
    pub filter: RuleFilter,
}

/// A monitor never delays a call. So one that needs the body judges the call afterwards, from a
/// copy that was made as the body went by.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RuleFilter {
    All,
    /// All but those monitors.
    OfHead,
    /// Only those monitors.
    OfBody,
}

pub enum Subject<'a> {
    Web(WebCall<'a>),
    Method(MethodCall<'a>),
}

pub struct MethodCall<'a> {
    /// The interface's full name.
    pub interface: &'a str,
    pub method: &'a str,
    pub alias: Alias<'a>,
    /// Its parameter types, joined by commas.
    pub signature: Option<&'a str>,
    pub args: Args<'a>,
    /// The call's own choice of dependency check.
    pub resource_check: Option<&'a Value>,
}

impl<'a> Call<'a> {
    /// A normal request, from no known caller.
    pub fn web(web: WebCall<'a>) -> Self {
        Self::to(Subject::Web(web))
    }

    /// A normal method call, from no known caller.
    #[inline]
    pub fn method(method: MethodCall<'a>) -> Self {
        Self::to(Subject::Method(method))
    }

    #[inline(always)]
    pub(crate) fn to(subject: Subject<'a>) -> Self {
        Self {
            subject,
            carrier: None,
            caller: None,
            entry: None,
            stress: false,
            weight: 0,
            hits: 1,
            has_end: true,
            filter: RuleFilter::All,
        }
    }

    /// Makes a request the carrier of a method call.
    pub fn carrying(mut self, method: MethodCall<'a>) -> Self {
        if let Subject::Web(web) = std::mem::replace(&mut self.subject, Subject::Method(method)) {
            self.carrier = Some(Box::new(web));
        }
        self
    }

    /// The request that the call is, or came by.
    #[inline]
    pub fn request(&self) -> Option<&WebCall<'a>> {
        match &self.subject {
            Subject::Web(web) => Some(web),
            Subject::Method(_) => self.carrier.as_deref(),
        }
    }

    #[inline]
    pub fn request_mut(&mut self) -> Option<&mut WebCall<'a>> {
        match &mut self.subject {
            Subject::Web(web) => Some(web),
            Subject::Method(_) => self.carrier.as_deref_mut(),
        }
    }

    /// Names its one caller, whatever its headers say.
    #[inline]
    pub fn set_caller(&mut self, caller: &'a str) {
        self.caller = Some(caller);
        self.request_mut().into_iter().for_each(|web| web.callers = None);
    }

    /// Names its one entry point, whatever its headers say.
    #[inline]
    pub fn set_entry(&mut self, entry: &'a str) {
        self.entry = Some(entry);
        self.request_mut().into_iter().for_each(|web| web.entries = None);
    }

    /// Every value that `key` has in this call, which matched `place`.
    pub(crate) fn values(&self, key: &Key, place: &Place) -> Fields<'_> {
        if let Some((web, name)) = self.listed_in(key) {
            return texts(header::values(web.headers, name));
        }
        match (key, &self.subject, place) {
            (Key::Method, Subject::Method(call), Place::Method { .. }) => match call.alias {
                Alias::Any => [Field::Unknown(Fault::Malformed)].into(),
                Alias::None | Alias::Name(_) | Alias::Twin(_) => texts([call.method]),
            },
            (
                Key::Argument(index, fields),
                Subject::Method(MethodCall { args: Args::Encoded(args), .. }),
                _,
            ) => args.values(key, *index, fields),
            (Key::Caller | Key::Entry | Key::Ip | Key::Argument(..), ..) => {
                self.sole_value(key).into_iter().collect()
            }
            _ => self.request().map_or_else(Fields::new, |web| web.values(key, place)),
        }
    }

    /// Another value by which a condition may name `key`.
    #[inline]
    pub(crate) fn alias_of(&self, key: &Key, place: &Place) -> Option<&str> {
        match (key, &self.subject, place) {
            (Key::Method, Subject::Method(call), Place::Method { .. }) => call.alias.name(),
            _ => None,
        }
    }

    /// Its values as a `per` counts them.
    pub(crate) fn counted_values(&self, key: &Key, place: &Place) -> Fields<'_> {
        if let (Key::Method, Subject::Method(call), Place::Method { method, .. }) =
            (key, &self.subject, place)
        {
            match call.alias {
                Alias::Name(name) if name == split_signature(method).0 => return texts([name]),
                Alias::Twin(name) => return texts([call.method, name]),
                _ => {}
            }
        }
        let values = self.values(key, place);
        match (key, self.request()) {
            (Key::Header(name), Some(web)) if values.len() > 1 => {
                header::counted(web.headers, name).map_or(values, texts)
            }
            _ => values,
        }
    }

    /// Whether `key` is a header whose items are only the parts of one value.
    pub(crate) fn is_one_value(&self, key: &Key) -> bool {
        matches!((key, self.request()), (Key::Header(name), Some(web)) if header::is_one_value(web.headers, name))
    }

    /// The value of a key that cannot have several, and needs no parsing. Otherwise it is `None`.
    pub(crate) fn sole_value(&self, key: &Key) -> Option<Field<'_>> {
        match (key, &self.subject) {
            (Key::Ip, _) => Some(Field::Address(self.request()?.ip?.to_canonical())),
            (Key::Argument(index, fields), Subject::Method(call)) => call.given(*index, fields),
            _ if self.listed_in(key).is_some() => None,
            (Key::Caller, _) => Some(Field::Text(self.caller?.into())),
            (Key::Entry, _) => Some(Field::Text(self.entry?.into())),
            _ => None,
        }
    }

    /// The header that names its callers or entries, if it names several.
    #[inline]
    fn listed_in(&self, key: &Key) -> Option<(&WebCall<'a>, &HeaderName)> {
        match key {
            Key::Caller => self.request().and_then(|web| Some((web, web.callers?))),
            Key::Entry => self.request().and_then(|web| Some((web, web.entries?))),
            _ => None,
        }
    }

    /// How else a rule may name the whole of a header, or of a method, that has `count` values.
    pub(crate) fn wholes(&self, key: &Key, count: usize) -> Texts<'_> {
        match (key, self.request(), self.listed_in(key)) {
            (Key::Header(name), Some(web), _) | (_, _, Some((web, name))) => {
                header::wholes(web.headers, name, count)
            }
            (Key::Method, ..) => match self.subject {
                Subject::Method(MethodCall { method, alias: Alias::Twin(_), .. }) if count == 2 => {
                    Texts::from_iter([method.into()])
                }
                _ => Texts::new(),
            },
            _ => Texts::new(),
        }
    }

    /// What it costs by `key`. Of several values the highest counts, since the service may read any.
    pub(crate) fn cost(&self, key: &Key, place: &Place) -> u64 {
        let cost = |value: &Field| match value {
            Field::Unknown(_) => u64::MAX,
            value => number::cost(trimmed(&value.text())),
        };
        self.values(key, place).iter().map(cost).fold(self.hits, u64::max)
    }

    /// Why `key` cannot be read, if it cannot.
    pub(crate) fn fault_of(&self, key: &Key, place: &Place) -> Option<Fault> {
        self.values(key, place).iter().find_map(Field::fault)
    }

    /// Whether its body or arguments have failed to give any key so far.
    #[inline]
    pub(crate) fn has_unreadable_keys(&self) -> bool {
        let args_have_failed = match self.subject {
            Subject::Method(MethodCall { args: Args::Encoded(args), .. }) => args.has_failed(),
            Subject::Method(MethodCall { args: Args::Extracted(args), .. }) => {
                args.iter().any(|it| it.value == ArgumentValue::TooLarge)
            }
            _ => false,
        };
        args_have_failed || self.request().is_some_and(|web| web.body.has_failed())
    }

    /// The call's own choice of dependency check, not yet validated.
    pub(crate) fn resource_check(&self) -> Option<Cow<'_, Value>> {
        match &self.subject {
            Subject::Method(MethodCall { resource_check: Some(check), .. }) => {
                Some(Cow::Borrowed(check))
            }
            _ => serde_json::from_str(&self.request()?.query("resource_check").next()?)
                .ok()
                .map(Cow::Owned),
        }
    }
}

fn field_of(value: &Value) -> Field<'_> {
    match value {
        Value::Number(number) if number.as_f64() == Some(0.0) => Field::Number("0".into()),
        Value::Number(_) => Field::Number(text_of(value)),
        Value::Array(_) | Value::Object(_) => json::compact(value)
            .map_or(Field::Unknown(Fault::Malformed), |it| Field::Text(it.into())),
        _ => Field::Text(text_of(value)),
    }
}

impl<'a> MethodCall<'a> {
    /// A call with no name and no arguments, to build others from.
    pub const NOWHERE: Self = Self {
        interface: "",
        method: "",
        alias: Alias::None,
        signature: None,
        args: Args::Values(&[]),
        resource_check: None,
    };

    /// Whether it is known to be a call of the method `name`.
    #[inline]
    pub(crate) fn is_named(&self, name: &str) -> bool {
        (self.method == name && self.alias != Alias::Any) || self.alias.name() == Some(name)
    }

    /// An argument, or a field in it, of a call that was given its arguments as values.
    #[inline(always)]
    fn given(&self, index: i64, fields: &[String]) -> Option<Field<'a>> {
        match self.args {
            Args::Values(args) => follow(item(args, index)?, fields).map(field_of),
            Args::Extracted(args) => {
                args.iter().find(|it| it.is(index, fields)).map(Argument::field)
            }
            Args::Encoded(_) => None,
        }
    }
}
