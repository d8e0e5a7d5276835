//! How each kind of value is shown in a field, and read back from what people type.

mod statuses;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde_json::{Map, Value, json};
use tidegate_shared::rule::{Action, duration_in_words, with_commas};

/// The kind of value that a field holds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum InputFormat {
    #[default]
    Line,
    Paragraphs,
    Json,
    Whole,
    Decimal,
    /// Milliseconds, written with a unit.
    Duration,
    /// A date and time, in UTC unless it has an offset.
    Moment,
    /// A line, for which the names of zones are suggested.
    TimeZone,
    /// A whole number or a key.
    Cost,
    /// One value to compare with. Quotes keep its surrounding spaces.
    Item,
    /// Values between commas or spaces. Quotes keep those inside a value.
    List,
    /// Statuses, as a list that may hold ranges: `401, 500 to 599` or `5xx but 501`.
    Numbers,
    /// Lines of `VALUE = THRESHOLD`.
    Overrides,
    /// Lines of `NAME: VALUE`.
    Headers,
    Flag,
    Choice,
    /// One of the app's behaviours.
    Behavior,
    /// Some of the app's rules, one a line.
    Rules,
}

/// The error is worded to follow the field's label.
type Reading<T> = Result<T, String>;

impl InputFormat {
    /// Text that a browser sends back unchanged.
    pub fn show(self, value: &Value) -> String {
        let each = |show: fn(&Value) -> String| match value {
            Value::Array(items) => items.iter().map(show).collect(),
            one => vec![show(one)],
        };
        let text = match (self, value) {
            (_, Value::Null) => String::new(),
            (Self::Json, _) => format!("{value:#}"),
            (Self::Whole, _) => value.as_u64().map_or_else(|| plain(value), with_commas),
            (Self::Duration, _) => value.as_u64().map_or_else(|| plain(value), duration_in_words),
            (Self::Moment, _) => moment(&plain(value))
                .map_or_else(|_| plain(value), |at| at.strftime("%F %T UTC").to_string()),
            (Self::Item, _) => quoted_if(&plain(value), |text| text.trim() != text),
            (Self::Numbers, Value::Array(items)) => statuses::show(items),
            (Self::List | Self::Numbers, _) => each(list_item).join(", "),
            (Self::Overrides, Value::Object(overrides)) => {
                let lines = overrides.iter().map(|(value, threshold)| {
                    format!("{} = {threshold}", quoted_if(value, |text| text.trim() != text))
                });
                lines.collect::<Vec<_>>().join("\n")
            }
            (Self::Headers, Value::Object(headers)) => {
                let lines = headers.iter().map(|(name, value)| format!("{name}: {}", plain(value)));
                lines.collect::<Vec<_>>().join("\n")
            }
            (Self::Rules, _) => {
                let mut names = each(plain);
                names.sort();
                names.dedup();
                names.join("\n")
            }
            _ => plain(value),
        };
        let keeps = |c: char| c == '\n' && (self.is_multiline() || self == Self::Rules);
        let text = text.replace("\r\n", "\n");
        text.replace(|c: char| c < ' ' && c != '\t' && !keeps(c), " ").trim().to_owned()
    }

    /// An empty field is null, which a rule takes for "not given".
    pub fn read(self, text: &str) -> Reading<Value> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(Value::Null);
        }
        Ok(match self {
            Self::Json => {
                let value = serde_json::from_str(text).map_err(|error| {
                    format!("is not well-formed JSON ({error}); text needs double quotes")
                })?;
                Action::check_fractions(text).map(|()| value)?
            }
            Self::Whole => whole(text)?.into(),
            Self::Decimal => decimal(text.trim_end_matches('%'))?,
            Self::Duration => duration(text)?.into(),
            Self::Moment => json!(moment(text)?),
            Self::Cost if text.starts_with(|c: char| c.is_ascii_digit()) => whole(text)?.into(),
            Self::Item => unquoted(text).into(),
            Self::List => list(text)?.into(),
            Self::Numbers => statuses::read(text)?.into(),
            Self::Overrides => overrides(text)?.into(),
            Self::Headers => headers(text)?.into(),
            Self::Flag => true.into(),
            Self::Rules => text.lines().collect(),
            _ => text.into(),
        })
    }

    pub fn is_multiline(self) -> bool {
        matches!(self, Self::Paragraphs | Self::Json | Self::Overrides | Self::Headers)
    }
}

pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn quoted_if(text: &str, needs_quotes: impl Fn(&str) -> bool) -> String {
    let unreadable = text.is_empty() || text.starts_with('"') || text.contains(char::is_control);
    if unreadable || needs_quotes(text) { json!(text).to_string() } else { text.to_owned() }
}

fn unquoted(text: &str) -> String {
    serde_json::from_str(text).unwrap_or_else(|_| text.to_owned())
}

fn is_separator(c: char) -> bool {
    c == ',' || c.is_whitespace()
}

fn list_item(value: &Value) -> String {
    quoted_if(&plain(value), |text| text.contains(is_separator))
}

fn list(mut text: &str) -> Reading<Vec<String>> {
    let mut items = Vec::new();
    loop {
        text = text.trim_start_matches(is_separator);
        let length = if text.is_empty() {
            return Ok(items);
        } else if text.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
            let item = strings.next().and_then(Result::ok);
            items.push(item.ok_or("has a quote that is not closed")?);
            strings.byte_offset()
        } else {
            let length = text.find(is_separator).unwrap_or(text.len());
            items.push(text[..length].to_owned());
            length
        };
        text = &text[length..];
    }
}

fn overrides(text: &str) -> Reading<Map<String, Value>> {
    let mut overrides = Map::new();
    for (line, number) in numbered_lines(text) {
        let (value, threshold) = (line.rsplit_once('='))
            .ok_or_else(|| format!("needs VALUE = NUMBER on line {number}"))?;
        let threshold = whole(threshold).map_err(|why| format!("on line {number} {why}"))?;
        let earlier = overrides.insert(unquoted(value.trim()), threshold.into());
        if earlier.is_some_and(|earlier| earlier != threshold) {
            return Err(format!("gives a value a second number on line {number}"));
        }
    }
    Ok(overrides)
}

fn headers(text: &str) -> Reading<Map<String, Value>> {
    let mut headers = Map::new();
    for (line, number) in numbered_lines(text) {
        let (name, value) =
            line.split_once(':').ok_or_else(|| format!("needs NAME: VALUE on line {number}"))?;
        if headers.insert(name.trim().to_owned(), value.trim().into()).is_some() {
            return Err(format!("repeats a name on line {number}; join its values with a comma"));
        }
    }
    Ok(headers)
}

fn numbered_lines(text: &str) -> impl Iterator<Item = (&str, u32)> {
    text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty())
}

/// Drops thousands separators. Anywhere else a comma may be a decimal point, so it is refused.
fn ungrouped(text: &str) -> Reading<String> {
    let text = text.trim();
    let (integer, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let groups: Vec<&str> = integer.split(|c| is_separator(c) || c == '_').collect();
    let is_grouped = match &groups[..] {
        [first, rest @ ..] if !rest.is_empty() => {
            let first = first.trim_start_matches('-');
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && rest.iter().all(|group| group.len() == 3)
        }
        _ => true,
    };
    if !is_grouped && !text.contains(char::is_alphabetic) {
        return Err("is ambiguous; write thousands as 1,500 and fractions as 1.5".into());
    }
    Ok(groups.concat() + fraction)
}

fn whole(text: &str) -> Reading<u64> {
    ungrouped(text)?.parse().map_err(|_| "must be a whole number, such as 100 or 1,000".into())
}

fn decimal(text: &str) -> Reading<Value> {
    let text = ungrouped(text)?;
    let fractional = || text.parse::<f64>().ok().filter(|number| number.is_finite());
    (text.parse::<i64>().ok().map(Value::from))
        .or_else(|| fractional().map(Value::from))
        .ok_or_else(|| "must be a number, such as 80 or 99.5".into())
}

fn duration(text: &str) -> Reading<u64> {
    const ADVICE: &str = "must be a number and a unit, such as 500 ms, 10 s, 5 min, 1 h or 1 day";
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = match number {
        "" => 1.0,
        _ => ungrouped(number)?.parse().map_err(|_| ADVICE)?,
    };
    let unit_ms = match unit.to_lowercase().as_str() {
        "ms" | "millisecond" | "milliseconds" => 1.0,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e3,
        "m" | "min" | "mins" | "minute" | "minutes" => 6e4,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3.6e6,
        "d" | "day" | "days" => 8.64e7,
        "" if number == 0.0 => 0.0,
        _ => return Err(ADVICE.into()),
    };
    let ms = number * unit_ms;
    if ms < 0.0 || (ms - ms.round()).abs() > 1e-6 {
        return Err("must come to a whole number of milliseconds, 0 or more".into());
    }
    Ok(ms.round() as u64)
}

fn moment(text: &str) -> Reading<Timestamp> {
    let text = text.to_uppercase();
    let text = text.trim_end_matches("UTC").trim().replace(" +", "+").replace(" -", "-");
    // The parser of civil times would skip a zone's name, and so misread the time.
    let in_utc = || {
        let time: civil::DateTime = text.parse().ok().filter(|_| !text.contains('['))?;
        TimeZone::UTC.to_timestamp(time).ok()
    };
    (text.parse().ok().or_else(in_utc)).ok_or_else(|| {
        "must be a date and time, such as 2030-01-31 18:00 UTC or 2030-01-31 19:00 +01:00".into()
    })
}
