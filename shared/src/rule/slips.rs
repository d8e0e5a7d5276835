//! Slips: what a rule can hold, but nobody means. Such a rule would match nothing, or other than
//! was typed. They are faults in new input only, so a rule that is stored with one still runs.
//!
//! Each function gives the fault, with the right spelling.

#[cfg(test)]
mod tests;

use serde_json::Value;

use super::lookalike::Lookalike;
use super::wording::some_of;
use crate::call::{Key, Place, split_signature};

const JAVA_LANG: [&str; 10] = [
    "String",
    "Object",
    "Integer",
    "Long",
    "Short",
    "Byte",
    "Double",
    "Float",
    "Boolean",
    "Character",
];
/// What a double is sure to keep.
const KEPT_DIGITS: usize = 15;
/// From here on, a double skips whole numbers.
const FIRST_GAP: f64 = (1_u64 << 53) as f64;
pub(super) const ROUNDED: &str =
    "has a number with more digits than can be kept; put it in quotes, or shorten it";

fn separates(c: char) -> bool {
    c.is_whitespace() || ",;|，、".contains(c)
}

/// In text that a program compares, such as a key or an interface.
pub(super) fn in_code(text: &str) -> Option<String> {
    Lookalike::in_ascii(text).map(|it| it.to_string())
}

/// In a name, or a value to compare with.
pub(super) fn in_prose(text: &str) -> Option<String> {
    let is_quoted = text.starts_with(['“', '‘']) && text.ends_with(['”', '’']);
    let found = if is_quoted { Lookalike::in_ascii } else { Lookalike::unseen_in_ascii };
    found(text).map(|it| it.to_string())
}

pub(super) fn in_path(path: &str, methods: &[&str]) -> Option<String> {
    if let Some(found) = in_code(path) {
        return Some(found + ", or percent-encode it if the path really has it");
    }
    let mut starts = path.match_indices('/').map(|(at, _)| at);
    if starts.any(|at| path[..at].ends_with(separates)) {
        let paths = Vec::from_iter(path.split(separates).filter(|it| it.starts_with('/')));
        let paths = some_of(paths.into_iter().map(str::to_owned), "and");
        return Some(format!("can hold only one path; give {paths} a target each"));
    }
    if path.ends_with([',', '|']) {
        let meant = path.trim_end_matches(separates);
        return Some(format!("ends in a separator; write {meant}"));
    }
    if let Some((meant, method)) = path.rsplit_once(' ').filter(|it| methods.contains(&it.1)) {
        return Some(format!("holds a method; write {meant}, and list {method} under methods"));
    }
    if let Some(parent) = path.strip_suffix("/.*").or(path.strip_suffix("/.+")) {
        return Some(format!(
            "is no regular expression; write {parent}/** for all that is below it, or \
             {parent}/%2E* for names that start with a dot"
        ));
    }
    path.split('/').find_map(|segment| {
        let between = |open, close| segment.strip_prefix(open)?.strip_suffix(close);
        let is_name =
            |it: &&str| !it.is_empty() && it.chars().all(|c| c.is_alphabetic() || c == '_');
        let typed = between('<', '>').and_then(|it| it.rsplit(':').next());
        if let Some(name) = typed.or(between('[', ']')).filter(is_name) {
            return Some(format!("names a segment with {segment}; write {{{name}}} instead"));
        }
        let is_regex =
            ["\\d", "\\w", "]+", "]*", "(.*)", "(.+)"].iter().any(|it| segment.contains(it))
                || between('(', ')').is_some_and(|it| it.contains('|'));
        let why = "is no regular expression; write {id} or * for a segment, or add a regex \
                   condition on path";
        is_regex.then(|| why.to_owned())
    })
}

pub(super) fn in_interface(interface: &str) -> Option<String> {
    several("interface", interface)
}

/// `method` still has its spaces.
pub(super) fn in_method(interface: &str, method: &str) -> Option<String> {
    let (name, signature) = split_signature(method);
    let name = name.trim_end();
    let owners = [interface, interface.rsplit('.').next().unwrap_or_default()];
    let bare = owners.into_iter().filter(|owner| !owner.is_empty()).find_map(|owner| {
        method.trim_start_matches('/').strip_prefix(owner)?.strip_prefix(['.', '/', '#', ':'])
    });
    if let Some(bare) = bare {
        return Some(format!("repeats the interface; write {}", bare.trim_start_matches(':')));
    }
    several("method", name).or_else(|| {
        let parameters = parameters(signature?);
        parameters.iter().any(|it| type_of(it) != *it).then(|| {
            let types = Vec::from_iter(parameters.iter().map(|it| in_full(type_of(it)))).join(",");
            format!(
                "names its parameters, and calls give only their types' full names; write \
                 {name}({types}), or {name} for every overload"
            )
        })
    })
}

fn several(noun: &str, text: &str) -> Option<String> {
    let names = Vec::from_iter(text.split(separates).filter(|it| !it.is_empty()));
    (names.len() > 1).then(|| {
        let names = some_of(names.into_iter().map(str::to_owned), "and");
        format!("can hold only one {noun}; give {names} a target each")
    })
}

fn parameters(signature: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_between = |c: char| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        c == ',' && depth == 0
    };
    signature.split(is_between).map(str::trim).filter(|it| !it.is_empty()).collect()
}

/// Of `String sku` or `sku: String`.
fn type_of(parameter: &str) -> &str {
    let is_name = |it: &str| it.chars().all(|c| c.is_alphanumeric() || c == '_');
    // In C and Rust, these are only the first word of a type.
    let is_partial = |it: &str| ["unsigned", "signed", "long long", "&mut", "dyn"].contains(&it);
    match (parameter.split_once(": "), parameter.rsplit_once(char::is_whitespace)) {
        (Some((name, of_type)), _) if is_name(name.trim_end()) => of_type.trim_start(),
        (_, Some((of_type, name))) if is_name(name) && !is_partial(of_type) => {
            of_type.trim_end().trim_start_matches("final ")
        }
        _ => parameter,
    }
}

fn in_full(of_type: &str) -> String {
    let is_javas = JAVA_LANG.contains(&of_type.trim_end_matches("[]"));
    format!("{}{of_type}", if is_javas { "java.lang." } else { "" })
}

/// A key that the place's calls never have. Only a call that is no request gives a signature.
pub(super) fn in_key(place: &Place, key: &Key) -> Option<String> {
    let Place::Method { method, .. } = place else { return None };
    let (name, Some(signature)) = split_signature(method) else { return None };
    let count = parameters(signature).len() as i64;
    match key {
        Key::Argument(index, _) if !(-count..count).contains(index) => {
            Some(format!("is past the parameters of {method}; the first is args.0"))
        }
        key if key.needs_a_request() => Some(format!(
            "is never in a call with a signature; use caller or args.0, or for gRPC write the \
             method as {name}"
        )),
        _ => None,
    }
}

/// JSON's reader has rounded a number that 64 bits cannot hold, so its digits are gone.
pub(super) fn in_value(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => items.iter().find_map(in_value),
        Value::Object(fields) => fields.values().find_map(in_value),
        Value::Number(number) if number.is_f64() => {
            (number.as_f64()?.abs() >= FIRST_GAP).then(|| ROUNDED.to_owned())
        }
        _ => None,
    }
}

/// In a value that a condition compares, where quotes cost nothing.
pub(super) fn in_numbers(value: &Value) -> Option<String> {
    let is_long = |size: f64| digits(&format!("{size:e}")).len() > KEPT_DIGITS;
    let may_be_rounded = value.is_f64() && value.as_f64().is_some_and(is_long);
    in_value(value).or_else(|| may_be_rounded.then(|| ROUNDED.to_owned()))
}

/// In the text of JSON, which alone tells 1.00000000000000000001 from 1.0.
pub(super) fn in_fractions(json: &str) -> Option<&'static str> {
    let (mut is_text, mut is_escaped) = (false, false);
    let is_between = |c: char| {
        is_text ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_text || !(c.is_ascii_digit() || "+-.eE".contains(c))
    };
    let is_rounded = |typed: &str| {
        // Programs print a double with the fewest digits that name it, or with 17.
        let forms = |it: f64| [format!("{it:e}"), format!("{it:.16e}")].map(|it| digits(&it));
        let number = typed.parse().ok().filter(|it: &f64| it.abs() < FIRST_GAP);
        number.is_some_and(|number| !forms(number).contains(&digits(typed)))
    };
    json.split(is_between).any(is_rounded).then_some(ROUNDED)
}

/// The significant ones.
fn digits(number: &str) -> String {
    let mantissa = number.chars().take_while(|c| !matches!(c, 'e' | 'E'));
    String::from_iter(mantissa.filter(char::is_ascii_digit)).trim_matches('0').to_owned()
}
