//! Method overrides, by which frameworks let a client restate a request's method.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName};

use super::field::{Field, Fields};
use super::{Fault, MAX_VALUES};

static HEADERS: [HeaderName; 3] = [
    HeaderName::from_static("x-http-method-override"),
    HeaderName::from_static("x-http-method"),
    HeaderName::from_static("x-method-override"),
];

pub(super) fn is_parameter(name: &str) -> bool {
    name.eq_ignore_ascii_case("_method")
}

pub(super) fn in_head(headers: &HeaderMap, query: &str) -> Fields<'static> {
    let lines = HEADERS.iter().flat_map(|name| headers.get_all(name));
    let parameters = form_urlencoded::parse(query.as_bytes());
    let parameters = parameters.filter_map(|(name, value)| is_parameter(&name).then_some(value));
    distinct(lines.map(|line| String::from_utf8_lossy(line.as_bytes())).chain(parameters))
}

/// The methods in some lists, in upper case. Too many of them stand for any method.
pub(super) fn distinct<'a>(lists: impl Iterator<Item = Cow<'a, str>>) -> Fields<'static> {
    let mut methods = Fields::new();
    for list in lists {
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            // Unicode's upper case, as in Ruby and JavaScript, turns `poſt` into `POST`.
            let method = Field::Text(name.to_uppercase().into());
            if !methods.contains(&method) {
                methods.push(method);
            }
            if methods.len() > MAX_VALUES {
                return [Field::Unknown(Fault::TooManyValues)].into();
            }
        }
    }
    methods
}
