//! What a call carries as bytes: a body, for `form.NAME` and `json.FIELD`, or its arguments.

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::Value;

use super::Key;
use super::field::{Field, Fields, follow, item, text_of, texts};

/// What is known of a request's body.
#[derive(Default)]
pub enum Content<'a> {
    /// There is none, or it was not offered.
    #[default]
    Absent,
    /// There is one, but it is too large, too slow or encoded. Its keys could hold anything.
    Opaque,
    /// The whole body.
    Read(&'a [u8], Box<Parsed>),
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
    decode: Box<dyn Fn() -> Option<Vec<Value>> + Send + Sync>,
    parsed: Parsed,
}

/// What has been read from some bytes. A JSON tree can take 60 times their size, so a call that
/// waits drops it, and keeps only the values of its keys.
#[derive(Default)]
pub struct Parsed(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    /// The inner `None` is bytes that cannot be parsed.
    tree: Option<Option<Value>>,
    values: HashMap<Key, Option<Field<'static>>>,
}

impl<'a> Content<'a> {
    /// A whole body. Its `Content-Type` is not asked, since many services do not ask it either.
    pub fn of(bytes: &'a [u8]) -> Self {
        if bytes.is_empty() { Self::Absent } else { Self::Read(bytes, Box::default()) }
    }

    pub(super) fn form(&self, name: &str) -> Fields<'_> {
        match self {
            Self::Absent => Fields::new(),
            Self::Opaque => [Field::Unknown].into(),
            Self::Read(bytes, _) => texts(
                form_urlencoded::parse(bytes)
                    .filter_map(|(key, value)| (key == name).then_some(value)),
            ),
        }
    }

    /// What is not JSON to us may still be to a more lenient service.
    pub(super) fn json(&self, key: &Key, fields: &[String]) -> Fields<'_> {
        match self {
            Self::Absent => Fields::new(),
            Self::Opaque => [Field::Unknown].into(),
            Self::Read(bytes, parsed) => parsed.value(
                key,
                || serde_json::from_slice(bytes).ok(),
                |json| follow(json, fields),
            ),
        }
    }

    pub(super) fn drop_tree(&self) {
        if let Self::Read(_, parsed) = self {
            parsed.0.lock().tree = None;
        }
    }
}

impl EncodedArgs {
    /// `decode` gives `None` for arguments that cannot be read.
    pub fn new(decode: impl Fn() -> Option<Vec<Value>> + Send + Sync + 'static) -> Self {
        Self { decode: Box::new(decode), parsed: Parsed::default() }
    }

    pub(super) fn value<'f>(&self, key: &Key, index: i64, fields: &[String]) -> Fields<'f> {
        self.parsed.value(
            key,
            || (self.decode)().map(Value::Array),
            |args| follow(item(args.as_array()?, index)?, fields),
        )
    }

    pub(super) fn drop_tree(&self) {
        self.parsed.0.lock().tree = None;
    }
}

impl Parsed {
    fn value<'f>(
        &self,
        key: &Key,
        parse: impl FnOnce() -> Option<Value>,
        find: impl FnOnce(&Value) -> Option<&Value>,
    ) -> Fields<'f> {
        let Cache { tree, values } = &mut *self.0.lock();
        if !values.contains_key(key) {
            let value = match tree.get_or_insert_with(parse) {
                Some(tree) => find(tree).map(|it| Field::Text(text_of(it).into_owned().into())),
                None => Some(Field::Unknown),
            };
            values.insert(key.clone(), value);
        }
        values[key].iter().cloned().collect()
    }
}
