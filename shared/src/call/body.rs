//! What a call carries as bytes: a body, for `form.NAME` and `json.FIELD`, or its arguments.

use std::borrow::Cow;
use std::sync::OnceLock;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use foldhash::HashMap;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use serde_json::Value;

use super::field::{Field, Fields};
use super::{Fault, Key, form, header, json, method};

/// What is known of a request's body.
#[derive(Default)]
pub enum Content<'a> {
    /// There is none, or it was not offered.
    #[default]
    Absent,
    /// There is one, but its keys could hold anything.
    Unreadable(Fault),
    /// The whole body, without any content coding.
    Read(Box<Body<'a>>),
}

pub struct Body<'a> {
    bytes: Cow<'a, [u8]>,
    found: Found,
    methods: OnceLock<Fields<'static>>,
}

#[derive(Clone, Copy)]
pub enum Args<'a> {
    /// The caller's own values.
    Values(&'a [Value]),
    /// Bytes, which are decoded only if a key needs them.
    Encoded(&'a EncodedArgs),
}

/// Arguments as they came over the wire.
pub struct EncodedArgs {
    to_json: Box<dyn Fn() -> Result<Bytes, Fault> + Send + Sync>,
    found: Found,
}

/// The keys that have been read from some bytes, so that each takes one pass over them.
#[derive(Default)]
struct Found(Mutex<HashMap<Key, Fields<'static>>>);

impl<'a> Content<'a> {
    /// A whole body.
    pub fn of(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        let (bytes, found, methods) = (bytes.into(), Found::default(), OnceLock::new());
        if bytes.is_empty() {
            Self::Absent
        } else {
            Self::Read(Body { bytes, found, methods }.into())
        }
    }

    pub(super) fn form<'f>(&self, key: &Key, name: &str, headers: &HeaderMap) -> Fields<'f> {
        self.values(key, |bytes| match charset(headers)? == UTF_8 {
            true => form::find(bytes, headers, |given| given == name),
            false => Err(Fault::Encoding),
        })
    }

    /// Any type but multipart will do, since many services never ask it. And what is not JSON to us
    /// may still be to a more lenient service.
    pub(super) fn json<'f>(&self, key: &Key, steps: &[String], headers: &HeaderMap) -> Fields<'f> {
        self.values(key, |bytes| match form::boundary(headers)? {
            None => json::find(&charset(headers)?.decode(bytes).0, steps),
            Some(_) => Err(Fault::Malformed),
        })
    }

    /// The methods that it names in `_method`: as a form, or as JSON, which Laravel reads too.
    pub(super) fn methods(&self, headers: &HeaderMap) -> &[Field<'static>] {
        let Self::Read(body) = self else { return &[] };
        body.methods.get_or_init(|| {
            let readings = [
                form::find(&body.bytes, headers, method::is_parameter),
                json::find(&UTF_8.decode(&body.bytes).0, &[method::PARAMETER.to_owned()]),
            ];
            match readings.contains(&Err(Fault::TooManyValues)) {
                true => [Field::Unknown(Fault::TooManyValues)].into(),
                false => method::distinct(readings.iter().flatten().flatten().map(Field::text)),
            }
        })
    }

    pub(super) fn has_failed(&self) -> bool {
        match self {
            Self::Absent => false,
            Self::Unreadable(_) => true,
            Self::Read(body) => body.found.has_failed(),
        }
    }

    fn values<'f>(
        &self,
        key: &Key,
        find: impl FnOnce(&[u8]) -> Result<Fields<'static>, Fault>,
    ) -> Fields<'f> {
        match self {
            Self::Absent => Fields::new(),
            Self::Unreadable(fault) => [Field::Unknown(*fault)].into(),
            Self::Read(body) => body.found.values(key, || find(&body.bytes)),
        }
    }
}

/// The encoding that a body declares. One that extends ASCII is read as UTF-8, as most services
/// read it whatever it says.
fn charset(headers: &HeaderMap) -> Result<&'static Encoding, Fault> {
    let lines = headers.get_all(CONTENT_TYPE).into_iter();
    let types = lines.flat_map(|line| header::split(line.as_bytes(), b','));
    let parameters = types.flat_map(header::parameters);
    parameters.filter(|(name, _)| name == "charset").try_fold(UTF_8, |earlier, (_, label)| {
        let encoding = Encoding::for_label(label.as_bytes()).ok_or(Fault::Encoding)?;
        Ok(if encoding.is_ascii_compatible() { earlier } else { encoding })
    })
}

impl EncodedArgs {
    /// `to_json` gives a list of the arguments, or the only one.
    pub fn new(to_json: impl Fn() -> Result<Bytes, Fault> + Send + Sync + 'static) -> Self {
        Self { to_json: Box::new(to_json), found: Found::default() }
    }

    pub(super) fn values<'f>(&self, key: &Key, index: i64, steps: &[String]) -> Fields<'f> {
        let find = || json::find_in_item(&UTF_8.decode(&(self.to_json)()?).0, index, steps);
        self.found.values(key, find)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.found.has_failed()
    }
}

impl Found {
    fn values<'f>(
        &self,
        key: &Key,
        find: impl FnOnce() -> Result<Fields<'static>, Fault>,
    ) -> Fields<'f> {
        let mut known = self.0.lock();
        if !known.contains_key(key) {
            let values = find().unwrap_or_else(|fault| [Field::Unknown(fault)].into());
            known.insert(key.clone(), values);
        }
        let values: &[Field<'f>] = &known[key];
        values.iter().cloned().collect()
    }

    fn has_failed(&self) -> bool {
        self.0.lock().values().any(|values| matches!(values[..], [Field::Unknown(_)]))
    }
}
