//! Makes inputs from earlier ones: JSON mostly as a tree, and anything else as bytes.

use fastrand::Rng;
use serde_json::{Value, json};

const MAX_KEPT: usize = 500;
const MAX_GROWTH_BYTES: usize = 70_000;

/// Text that means something to one of the parsers.
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    " ", "\t", "\n", "\r\n", "\0", "\u{7f}", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "é", "İ",
    "字", "🌊", "\"", "'", "\\", "/", "//", ".", "..", "/../", ";", ":", ",", "=", "&", "?", "#", "+",
    "-", "|", "@", "*", "**", "(", ")", "[", "]", "{", "}", "{id}", "[0]", "%", "%2F", "%2e", "%3B",
    "%25", "%00", "%ff", "0", "-1", "1.0", "1e3", "0x1F", "1_000", ".inf", "null", "~", "no", "<<",
    ": ", "- ", "  ", "---\n", "&a ", "*a", "!!str ", "? ", "|\n", ">-\n", "/*", "\\u", "\\ud800",
    "\\w", "{99}", "(?i)", "<a>", "</a>", "<!--", "sha256:", "SHA256:", "::ffff:10.0.0.9", "/64",
    "https://", "$serde_json::private::RawValue", "$serde_json::private::Number",
];
#[rustfmt::skip]
const WHOLE: &[u64] = &[
    0, 1, 2, 3, 99, 100, 204, 307, 599, 999, 1_000, 1_001, 65_536, 300_000, 86_400_000,
    u32::MAX as u64, 1 << 32, 1_000_000_000_000_000, (1 << 53) - 1, 1 << 53, 1 << 63, u64::MAX,
];
const FRACTIONS: &[f64] = &[-0.0, -1.0, 0.07, 0.5, 1.0, 99.999, 1e-7, 5e-324, 1e15, 1e21, f64::MAX];
/// Around the stated limits of lengths, counts and depths.
const SIZES: &[usize] = &[2, 3, 16, 31, 33, 41, 64, 100, 128, 200, 700, 1_000, 2_040, 30_000];

pub struct Mutator {
    rng: Rng,
    samples: Vec<Vec<u8>>,
    /// Inputs that were accepted. Mutating them again reaches what one step cannot.
    kept: Vec<Vec<u8>>,
    /// Every field of the samples, at any depth.
    fields: Vec<(String, Value)>,
}

impl Mutator {
    pub fn new(samples: Vec<Vec<u8>>, seed: u64) -> Self {
        let mut fields = Vec::new();
        for json in samples.iter().filter_map(|sample| serde_json::from_slice(sample).ok()) {
            gather_fields(&json, &mut fields);
        }
        Self { rng: Rng::with_seed(seed), kept: samples.clone(), samples, fields }
    }

    pub fn keep(&mut self, input: Vec<u8>) {
        // Long inputs are slow, and their offspring would be too.
        if self.samples.iter().any(|sample| input.len() <= sample.len() * 3 / 2) {
            self.kept.push(input);
        }
        if self.kept.len() > MAX_KEPT {
            self.kept.swap_remove(self.rng.usize(..MAX_KEPT));
        }
    }

    pub fn next_input(&mut self) -> Vec<u8> {
        let parents = if self.one_in(3) { &self.samples } else { &self.kept };
        let mut input = pick(&mut self.rng, parents).clone();
        let steps = *pick(&mut self.rng, &[1, 1, 1, 2, 2, 4]);
        match serde_json::from_slice::<Value>(&input) {
            Ok(mut json) if !self.fields.is_empty() && !self.one_in(8) => {
                (0..steps).for_each(|_| self.descend("", &mut json));
                input = json.to_string().into_bytes();
            }
            _ => (0..steps).for_each(|_| self.change_bytes(&mut input)),
        }
        input
    }

    /// Changes one value at or below the field `name`, each as likely as any other.
    fn descend(&mut self, name: &str, json: &mut Value) {
        let Some(mut left) = self.rng.usize(..count(json)).checked_sub(1) else {
            return self.change_value(name, json);
        };
        let children = match json {
            Value::Object(fields) => Vec::from_iter(fields.iter_mut().map(|it| (&**it.0, it.1))),
            Value::Array(items) => Vec::from_iter(items.iter_mut().map(|item| (name, item))),
            _ => Vec::new(),
        };
        for (name, child) in children {
            match left.checked_sub(count(child)) {
                Some(rest) => left = rest,
                None => return self.descend(name, child),
            }
        }
    }

    fn change_value(&mut self, name: &str, json: &mut Value) {
        match (self.rng.u8(..12), &mut *json) {
            (0, _) => *json = self.any_value(),
            (1 | 2, _) => *json = self.value_of(name),
            (3, _) if self.one_in(4) => {
                let depth = self.size(1).min(200);
                *json = (0..depth).fold(json.take(), |inner, _| Value::Array(vec![inner]));
            }
            (_, Value::String(text)) => *text = self.changed_text(text),
            (_, Value::Number(_)) => *json = self.number(),
            (_, Value::Bool(flag)) => *flag = !*flag,
            (4 | 5, Value::Array(items)) if !items.is_empty() => {
                items.remove(self.rng.usize(..items.len()));
            }
            (6, Value::Array(items)) if !items.is_empty() => {
                let item = pick(&mut self.rng, items).clone();
                items.resize(self.size(item.to_string().len()), item);
            }
            (_, Value::Array(items)) => match self.value_of(name) {
                Value::Array(more) => items.extend(more),
                one => items.push(one),
            },
            (step @ 4..=7, Value::Object(fields)) if !fields.is_empty() => {
                let name = self.rng.choice(fields.keys()).expect("it is not empty").clone();
                let value = fields.shift_remove(&name).unwrap_or_default();
                match step {
                    4 => drop(fields.insert(self.changed_text(&name), value)),
                    5 => drop(fields.insert(self.token().to_owned(), value)),
                    _ => {}
                }
            }
            (_, Value::Object(fields)) => match self.value_of(name) {
                Value::Object(like) => fields.extend(self.rng.choice(like)),
                _ => fields.extend([pick(&mut self.rng, &self.fields).clone()]),
            },
            (_, Value::Null) => *json = self.any_value(),
        }
    }

    /// What some sample has in a field of this name, or one item of that.
    fn value_of(&mut self, name: &str) -> Value {
        let named = Vec::from_iter(self.fields.iter().filter(|(own, _)| own == name));
        match self.rng.choice(named) {
            Some((_, Value::Array(items))) if !items.is_empty() && self.rng.bool() => {
                pick(&mut self.rng, items).clone()
            }
            Some((_, value)) => value.clone(),
            None => self.any_value(),
        }
    }

    fn any_value(&mut self) -> Value {
        match self.rng.u8(..5) {
            0 => self.number(),
            1 => self.token().into(),
            2 => json!({self.token(): self.number()}),
            3 => pick(&mut self.rng, &[json!(null), json!(true), json!(""), json!([])]).clone(),
            _ => pick(&mut self.rng, &self.fields).1.clone(),
        }
    }

    fn number(&mut self) -> Value {
        match self.rng.u8(..8) {
            0 => (*pick(&mut self.rng, FRACTIONS)).into(),
            1 => (self.rng.f64() * pick(&mut self.rng, &[1.0, 100.0])).into(),
            2 => (*pick(&mut self.rng, &[-1, -256, i64::MIN])).into(),
            _ => (*pick(&mut self.rng, WHOLE)).into(),
        }
    }

    fn changed_text(&mut self, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        self.change_bytes(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn change_bytes(&mut self, bytes: &mut Vec<u8>) {
        let start = match self.rng.u8(..8) {
            0 => 0,
            1 | 2 => bytes.len(),
            _ => self.rng.usize(..=bytes.len()),
        };
        let span = start..bytes.len().min(start + self.rng.usize(1..12));
        let (replaced, new) = match self.rng.u8(..16) {
            0 => (span, vec![self.rng.u8(..)]),
            1 | 2 => (span, Vec::new()),
            3 => (start..bytes.len(), Vec::new()),
            4 => (span.clone(), bytes[span].to_ascii_uppercase()),
            5 => (span.clone(), bytes[span.clone()].repeat(self.size(span.len()))),
            6 => {
                let token = self.token();
                (start..start, token.repeat(self.size(token.len())).into())
            }
            7 | 8 => {
                let other = pick(&mut self.rng, &self.samples);
                let rest = &other[self.rng.usize(..=other.len())..];
                (start..start, rest[..rest.len().min(self.rng.usize(..60))].to_vec())
            }
            9 | 10 => (span, self.token().into()),
            _ => (start..start, self.token().into()),
        };
        bytes.splice(replaced, new);
    }

    fn token(&mut self) -> &'static str {
        TOKENS[self.rng.usize(..TOKENS.len())]
    }

    /// How many times to repeat something. Large counts are slow, and so rarer.
    fn size(&mut self, bytes_each: usize) -> usize {
        let sizes = if self.one_in(4) { SIZES } else { &SIZES[..8] };
        (*pick(&mut self.rng, sizes)).min(MAX_GROWTH_BYTES / bytes_each.max(1))
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }
}

fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

fn count(json: &Value) -> usize {
    1 + match json {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(fields) => fields.values().map(count).sum(),
        _ => 0,
    }
}

fn gather_fields(json: &Value, all: &mut Vec<(String, Value)>) {
    match json {
        Value::Array(items) => items.iter().for_each(|item| gather_fields(item, all)),
        Value::Object(fields) => {
            all.extend(fields.clone());
            fields.values().for_each(|value| gather_fields(value, all));
        }
        _ => {}
    }
}
