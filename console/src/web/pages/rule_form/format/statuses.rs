//! A list of statuses, as people say it.

use serde_json::Value;
use tidegate_shared::rule::status_ranges;

const ADVICE: &str = "must be statuses, such as 401, 403 or 500 to 599 or 5xx but 501";
/// More than there are, so the rule's own reader gives the fault for one that is out of range.
const MAX_STATUS: u64 = 999;

pub fn show(statuses: &[Value]) -> String {
    status_ranges(&Vec::from_iter(statuses.iter().filter_map(Value::as_u64))).join(", ")
}

pub fn read(text: &str) -> Result<Vec<u64>, &'static str> {
    let text = text.to_lowercase().replace(['-', '–'], " to ");
    let (wanted, unwanted) = text.split_once(" but ").unwrap_or((&text, ""));
    let (mut statuses, unwanted) = (listed(wanted).ok_or(ADVICE)?, listed(unwanted).ok_or(ADVICE)?);
    statuses.retain(|status| !unwanted.contains(status));
    Ok(statuses)
}

fn listed(text: &str) -> Option<Vec<u64>> {
    let number = |word: &str| word.parse::<u64>().ok().filter(|status| *status <= MAX_STATUS);
    let mut words = text
        .split(|c: char| c == ',' || c.is_whitespace())
        .filter(|word| !["", "and", "or"].contains(word))
        .peekable();
    let mut statuses = Vec::new();
    while let Some(word) = words.next() {
        let [first, last] = match words.next_if_eq(&"to") {
            Some(_) => [number(word)?, number(words.next()?)?],
            None if word.len() == 3 => {
                [number(&word.replace("xx", "00"))?, number(&word.replace("xx", "99"))?]
            }
            None => [number(word)?; 2],
        };
        if first > last || statuses.len() as u64 > MAX_STATUS {
            return None;
        }
        statuses.extend(first..=last);
    }
    Some(statuses)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_own_examples_are_accepted_when_typed() {
        for typed in ["500 to 599", "500-599", "5XX"] {
            assert_eq!(read(typed).unwrap(), Vec::from_iter(500..=599), "{typed}");
        }
        let usual = read("5xx but 501, 505").unwrap();
        assert_eq!(usual, Vec::from_iter((500..=599).filter(|it| ![501, 505].contains(it))));
        let shown = show(&Vec::from_iter(usual.iter().copied().map(Value::from)));
        assert_eq!((&*shown, read(&shown).unwrap()), ("500, 502, 503, 504, 506 to 599", usual));
        for typed in ["599 to 500", "500 to", "-5", "1 to 99999999999", "five"] {
            assert_eq!(read(typed).unwrap_err(), ADVICE, "{typed}");
        }
    }
}
