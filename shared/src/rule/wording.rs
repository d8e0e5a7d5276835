//! Numbers, times and lists in plain words.

/// "5 calls", or "1 call". Only the first word of `things` is ours to change.
pub(super) fn count_of(count: u64, things: &str) -> String {
    let (noun, rest) = things.split_at(things.find(' ').unwrap_or(things.len()));
    match (count, noun) {
        (1, "calls") => format!("1 call{rest}"),
        (1, "requests") => format!("1 request{rest}"),
        _ => format!("{} {things}", with_commas(count)),
    }
}

/// "a minute", or "every 90 seconds".
pub(super) fn every(period_ms: u64) -> String {
    match duration_in_words(period_ms).as_str() {
        "1 hour" => "an hour".to_owned(),
        words => match words.strip_prefix("1 ") {
            Some(unit) => format!("a {unit}"),
            None => format!("every {words}"),
        },
    }
}

/// "a, b or c". A long list names its first three items and counts the others.
pub(super) fn some_of(items: impl ExactSizeIterator<Item = String>, joint: &str) -> String {
    let total = items.len();
    let mut shown: Vec<String> = items.take(if total > 4 { 3 } else { 4 }).collect();
    if total > shown.len() {
        shown.push(format!("{} others", total - shown.len()));
    }
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {joint} {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

pub(super) fn shortened(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A time in the largest unit that holds it exactly, such as "90 seconds" or "250 ms".
pub fn duration_in_words(ms: u64) -> String {
    let units = [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute"), (1_000, "second")];
    match units.into_iter().find(|(size, _)| ms > 0 && ms.is_multiple_of(*size)) {
        Some((size, unit)) if ms == size => format!("1 {unit}"),
        Some((size, unit)) => format!("{} {unit}s", with_commas(ms / size)),
        None => format!("{} ms", with_commas(ms)),
    }
}

/// 1234567 as "1,234,567".
pub fn with_commas(number: u64) -> String {
    match number {
        0..1_000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1_000), number % 1_000),
    }
}
