//! The one spelling of a JSON number.

use std::borrow::Cow;

use serde_json::value::RawValue;

/// No `f64` has more digits before its point.
const MAX_DIGITS: usize = 309;

/// The plain spelling of `text`, if it is a JSON number.
pub(crate) fn respelt(text: &str) -> Option<Cow<'_, str>> {
    let number = serde_json::from_str::<&RawValue>(text).ok()?.get();
    number.starts_with(|c: char| c == '-' || c.is_ascii_digit()).then(|| plain(number))
}

/// A JSON number with no exponent and no needless zero. An integer keeps every digit, since it may
/// be an id. A fraction is rounded to an `f64`, as a service rounds it.
pub(super) fn plain(number: &str) -> Cow<'_, str> {
    if !number.contains(['.', 'e', 'E']) && number != "-0" && number.len() <= MAX_DIGITS {
        return number.into();
    }
    let (sign, unsigned) = number.split_at(number.starts_with('-').into());
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let digits = all.trim_matches('0');
    // The cast saturates, so an exponent of any length will do.
    let exponent = i64::from(exponent.parse::<f64>().unwrap_or_default() as i32);
    let zeros = exponent + (all.len() - all.trim_end_matches('0').len()) as i64;
    match usize::try_from(zeros - fraction.len() as i64) {
        _ if digits.is_empty() => "0".into(),
        Ok(zeros) if digits.len() + zeros > MAX_DIGITS => format!("{sign}{digits}e{zeros}").into(),
        Ok(zeros) => [sign, digits, &"0".repeat(zeros)].concat().into(),
        Err(_) => of_float(number.parse().unwrap_or_default()).into(),
    }
}

pub(crate) fn of_float(number: f64) -> String {
    // The sum turns -0 into 0.
    (number + 0.0).to_string()
}

/// What a call costs that gives `text` as its cost. A fraction is rounded up.
pub(super) fn cost(text: &str) -> u64 {
    let rounded = |_| text.parse::<f64>().map_or(1, |number| number.ceil() as u64);
    text.parse().unwrap_or_else(rounded)
}
