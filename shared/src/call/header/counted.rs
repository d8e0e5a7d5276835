//! A header's values as a `per` counts them. Were every item between commas a value, strangers would
//! share the budget of the proxy, the language or the employer that they have in common.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::fmt::rfc2822::DateTimeParser;
use serde::de::IgnoredAny;

use super::{Syntax, Texts, split, values, values_in};

/// `None` if they are the header's items.
pub(in crate::call) fn counted<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<Texts<'a>> {
    let whole = |items: Texts| Cow::Owned(items.join(", "));
    match Syntax::of(name) {
        Syntax::Hops | Syntax::Preferences => Some([whole(values(headers, name))].into()),
        Syntax::List => {
            let lines = Vec::from_iter(headers.get_all(name).iter().map(HeaderValue::as_bytes));
            let mut counted = Texts::new();
            for line in lines.iter().filter(|line| split(line, b',').next().is_some()) {
                let items = values_in(name, [*line].into_iter());
                if is_compound(line) { counted.push(whole(items)) } else { counted.extend(items) }
            }
            // A service may read one line, or join them all.
            if lines.len() > 1 && is_compound(&lines.join(&b',')) {
                counted.push(whole(values(headers, name)));
            }
            Some(counted)
        }
        _ => None,
    }
}

/// Whether the header is one value, whose commas are its own.
pub(in crate::call) fn is_one_value(headers: &HeaderMap, name: &HeaderName) -> bool {
    let mut lines = headers.get_all(name).into_iter();
    Syntax::of(name) == Syntax::List
        && matches!((lines.next(), lines.next()), (Some(line), None) if is_compound(line.as_bytes()))
}

/// Whether a line is JSON, a date, or attributes as in `CN=ann,O=Acme`. A plain value cannot be made
/// into any of these by adding items.
fn is_compound(line: &[u8]) -> bool {
    // The padding of Base64 makes no attribute.
    let is_attribute = |item: &[u8]| item.windows(2).any(|it| it[0] == b'=' && it[1] != b'=');
    let mut is_escaped = false;
    split(line, b',')
        .all(|it| std::mem::replace(&mut is_escaped, it.ends_with(b"\\")) || is_attribute(it))
        || serde_json::from_slice::<IgnoredAny>(line).is_ok()
        || DateTimeParser::new().parse_timestamp(line).is_ok()
}
