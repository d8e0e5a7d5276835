//! A call as the engine sees it, and how keys read it. A call borrows everything it describes.

mod body;
mod fault;
mod field;
mod key;
pub(crate) mod path;
mod place;

use std::borrow::Cow;
use std::net::IpAddr;

pub use body::{Args, Content, EncodedArgs};
pub use fault::Fault;
pub(crate) use field::{Field, Fields, client_of, text_of};
use field::{follow, item, texts};
use http::header::{COOKIE, HOST};
use http::{HeaderMap, HeaderName, Uri};
pub use key::Key;
use percent_encoding::percent_decode;
pub(crate) use place::without_spaces;
pub use place::{Place, split_signature};
use serde_json::Value;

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

pub struct WebCall<'a> {
    pub method: &'a str,
    pub ip: Option<IpAddr>,
    /// The body, if a rule needs it.
    pub body: Content<'a>,
    uri: &'a Uri,
    headers: &'a HeaderMap,
    path: Cow<'a, str>,
    other_reading: Option<String>,
}

pub struct MethodCall<'a> {
    /// The interface's full name.
    pub interface: &'a str,
    pub method: &'a str,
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

    /// Frees what parsing its bytes took, before it waits. The keys that were read stay known.
    pub fn drop_trees(&self) {
        if let Some(web) = self.request() {
            web.body.drop_tree();
        }
        if let Subject::Method(MethodCall { args: Args::Encoded(args), .. }) = self.subject {
            args.drop_tree();
        }
    }

    /// Every value that `key` has in this call, which matched `place`.
    pub(crate) fn values(&self, key: &Key, place: &Place) -> Fields<'_> {
        match (key, &self.subject, place) {
            (Key::Method, Subject::Method(call), Place::Method { .. }) => texts([call.method]),
            (
                Key::Argument(index, fields),
                Subject::Method(MethodCall { args: Args::Encoded(args), .. }),
                _,
            ) => args.value(key, *index, fields),
            (Key::Caller | Key::Entry | Key::Ip | Key::Argument(..), ..) => {
                self.sole_value(key).into_iter().collect()
            }
            _ => self.request().map_or_else(Fields::new, |web| web.values(key, place)),
        }
    }

    /// The value of a key that cannot have several, and needs no parsing. Otherwise it is `None`.
    pub(crate) fn sole_value(&self, key: &Key) -> Option<Field<'_>> {
        let text = match (key, &self.subject) {
            (Key::Caller, _) => self.caller?.into(),
            (Key::Entry, _) => self.entry?.into(),
            (Key::Ip, _) => return Some(Field::Address(self.request()?.ip?.to_canonical())),
            (Key::Argument(index, fields), Subject::Method(call)) => {
                text_of(call.given(*index, fields)?)
            }
            _ => return None,
        };
        Some(Field::Text(text))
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

impl<'a> WebCall<'a> {
    /// A request from an unknown address.
    pub fn new(method: &'a str, uri: &'a Uri, headers: &'a HeaderMap) -> Self {
        let path = path::resolve(uri.path());
        Self {
            method,
            ip: None,
            body: Content::Absent,
            uri,
            headers,
            other_reading: path::resolve_split_first(uri.path(), &path),
            path,
        }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// Every way in which a service might read the path.
    pub(crate) fn readings(&self) -> impl Iterator<Item = &str> {
        [self.path()].into_iter().chain(self.other_reading.as_deref())
    }

    fn values(&self, key: &Key, place: &Place) -> Fields<'_> {
        let spelt = |text: &'_ str| Cow::Owned(place.spell(key, text));
        let has_upper = |text: &str| text.bytes().any(|byte| byte.is_ascii_uppercase());
        match (key, place) {
            (Key::Host, _) => texts(
                self.hosts().map(|host| if has_upper(host) { spelt(host) } else { host.into() }),
            ),
            (Key::Path, _) if has_upper(&self.path) => texts([spelt(&self.path)]),
            (Key::Path, _) => texts([self.path()]),
            (Key::Method, _) if self.method.bytes().any(|byte| byte.is_ascii_lowercase()) => {
                texts([spelt(self.method)])
            }
            (Key::Method, _) => texts([self.method]),
            (Key::Header(name), _) => texts(self.header(name).map(String::from_utf8_lossy)),
            (Key::Query(name), _) => texts(self.query(name)),
            (Key::Form(name), _) => self.body.form(name),
            (Key::Json(fields), _) => self.body.json(key, fields),
            (Key::Cookie(name), _) => texts(self.cookie(name)),
            (Key::Segment(name), Place::Web { path, case_sensitive, .. }) => {
                let matched =
                    self.readings().find(|reading| path.matches(reading, *case_sensitive));
                texts(matched.and_then(|reading| path::segments(reading).nth(path.position(name)?)))
            }
            _ => Fields::new(),
        }
    }

    fn header(&self, name: &HeaderName) -> impl Iterator<Item = &[u8]> + use<'_> {
        self.headers.get_all(name).into_iter().map(|value| value.as_bytes())
    }

    /// A host in the request line outranks the header, as it does for the service.
    fn hosts(&self) -> impl Iterator<Item = &str> {
        let headers = self.header(&HOST).filter(|_| self.uri.host().is_none());
        let without_port = headers.filter_map(|value| {
            let host = std::str::from_utf8(value).ok()?;
            let with_port = host.rsplit_once(':').filter(|(_, port)| !port.contains(']'));
            Some(with_port.map_or(host, |(host, _)| host))
        });
        self.uri.host().into_iter().chain(without_port).map(|host| host.trim_end_matches('.'))
    }

    fn query(&self, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes())
            .filter_map(move |(key, value)| (key == name).then_some(value))
    }

    fn cookie<'s>(&'s self, name: &str) -> impl Iterator<Item = Cow<'s, str>> {
        self.header(&COOKIE).flat_map(|line| line.split(|byte| *byte == b';')).filter_map(
            move |pair| {
                let (key, value) = pair.split_at(pair.iter().position(|byte| *byte == b'=')?);
                let value = value[1..].trim_ascii();
                let unquoted = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
                (key.trim_ascii() == name.as_bytes())
                    .then(|| percent_decode(unquoted.unwrap_or(value)).decode_utf8_lossy())
            },
        )
    }
}

impl<'a> MethodCall<'a> {
    /// A call with no name and no arguments, to build others from.
    pub const NOWHERE: Self = Self {
        interface: "",
        method: "",
        signature: None,
        args: Args::Values(&[]),
        resource_check: None,
    };

    /// An argument, or a field in it, of a call that was given its arguments as values.
    #[inline(always)]
    fn given(&self, index: i64, fields: &[String]) -> Option<&'a Value> {
        let Args::Values(args) = self.args else { return None };
        follow(item(args, index)?, fields)
    }
}
