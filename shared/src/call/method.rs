//! Method overrides, by which frameworks let a client restate a request's method.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName};

use super::field::{Field, Fields};
use super::{Fault, MAX_VALUES};

const HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
pub(super) const PARAMETER: &str = "_method";

/// PHP skips the spaces before a name, and reads a dot as an underscore.
pub(super) fn is_parameter(name: &str) -> bool {
    [PARAMETER, ".method"].iter().any(|it| name.trim_start().eq_ignore_ascii_case(it))
}

/// Servers in the manner of CGI cannot tell an underscore from a hyphen.
fn is_header(name: &HeaderName) -> bool {
    let name = name.as_str();
    let hyphenated = || name.bytes().map(|byte| if byte == b'_' { b'-' } else { byte });
    HEADERS.iter().any(|it| it.len() == name.len() && hyphenated().eq(it.bytes()))
}

pub(super) fn in_head(headers: &HeaderMap, query: &str) -> Fields<'static> {
    let lines = headers.iter().filter_map(|(name, line)| is_header(name).then_some(line));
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
