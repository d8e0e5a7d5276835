//! Runs a fuzz target. Under `.ci/fuzz`, libFuzzer chooses the inputs, guided by coverage. In a
//! plain `cargo test` they are the samples with a few edits, and the same in every run.

use std::ops::Range;

use fastrand::Rng;
use serde_json::Value;

/// Text that means something to one of the parsers.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    " ", "\t", "\n", "\r\n", "\0", "\u{7f}", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "é", "İ",
    "字", "🌊", "\"", "'", "\\", "/", "//", ".", "..", "/../", ";", ":", ",", "=", "&", "?", "#", "+",
    "-", "|", "@", "*", "**", "(", ")", "[]", "{}", "{id}", "[0]", "%", "%2F", "%2e", "%3B", "%25",
    "%00", "%ff", "0x1F", "1_000", ".inf", "null", "true", "~", "no", "<<", ": ", "- ", "---\n",
    "&a ", "*a", "!!str ", "? ", "|\n", ">-\n", "/*", "\\n", "\\u0000", "\\ud800", "\\\\w", "{99}",
    "(?i)", "<a>", "</a>", "<!--", "sha256:", "SHA256:", "::ffff:10.0.0.9", "/64", "https://",
    "$serde_json::private::RawValue", "$serde_json::private::Number",
];
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "1", "-1", "-0.0", "0.07", "1.0", "1e3", "5e-324", "1e21", "1.7e308", "100", "307", "599",
    "1001", "65536", "86400000", "4294967296", "9007199254740992", "18446744073709551615",
];

pub fn items(list: &str) -> Vec<Value> {
    serde_json::from_str(list).expect("a JSON list")
}

pub fn samples(list: &str) -> Vec<String> {
    items(list).iter().map(Value::to_string).collect()
}

/// `target` panics at a broken promise, and says whether its parser accepted the input.
pub fn fuzz(seeded_cases: usize, samples: &[impl AsRef<str>], target: fn(&[u8]) -> bool) {
    let samples = Vec::from_iter(samples.iter().map(AsRef::as_ref));
    for sample in &samples {
        assert!(target(sample.as_bytes()), "a sample is refused: {sample}");
    }
    #[cfg(fuzzing)]
    run_guided(&samples, target);

    let mut rng = Rng::with_seed(1);
    let inputs = (0..seeded_cases).map(|_| edited(&samples, &mut rng));
    let accepted = inputs.filter(|input| {
        let verdict = std::panic::catch_unwind(|| target(input.as_bytes()));
        verdict.unwrap_or_else(|_| panic!("this input fails: {input:?}"))
    });
    let percent = 100 * accepted.count() / seeded_cases;
    assert!(percent >= 2, "only {percent}% of the inputs get past the parser");
}

/// libFuzzer ends the process.
#[cfg(fuzzing)]
fn run_guided(samples: &[&str], target: fn(&[u8]) -> bool) {
    std::env::set_current_dir(std::env::var("FUZZ_DIR").unwrap()).unwrap();
    for (number, sample) in samples.iter().enumerate() {
        std::fs::write(format!("corpus/sample-{number}"), sample).unwrap();
    }
    let escaped = |word: &str| String::from_iter(word.bytes().map(|byte| format!("\\x{byte:02x}")));
    let lines = WORDS.iter().chain(NUMBERS).map(|word| format!("\"{}\"\n", escaped(word)));
    std::fs::write("dictionary", String::from_iter(lines)).unwrap();
    bolero::check!().for_each(|input: &[u8]| _ = target(input));
}

/// Edits whole values or whole fields, so that the syntax often survives.
fn edited(samples: &[&str], rng: &mut Rng) -> String {
    let mut text = pick(samples, rng).to_owned();
    for _ in 0..rng.usize(1..=2) {
        let (by_field, other) = (rng.u8(..3) == 0, pick(samples, rng));
        let borrowed = &other[piece(other, by_field, rng)];
        let at = piece(&text, by_field, rng);
        let old = &text[at.clone()];
        let new = match rng.u8(..4) {
            0 => borrowed.to_owned(),
            1 if by_field => format!("{borrowed}{old}"),
            _ if by_field => String::new(),
            _ if old.parse::<f64>().is_ok() => pick(NUMBERS, rng).to_owned(),
            1 => old.repeat(rng.usize(2..70)),
            2 => format!("{old}{}", pick(WORDS, rng)),
            _ => pick(WORDS, rng).to_owned(),
        };
        text.replace_range(at, &new);
    }
    text
}

/// A field or line with the separator that ends it, or else a word that is no field's name.
fn piece(text: &str, by_field: bool, rng: &mut Rng) -> Range<usize> {
    let range = |piece: &str| {
        let start = piece.as_ptr().addr() - text.as_ptr().addr();
        start..start + piece.len()
    };
    let is_value = |at: &Range<_>| !text[at.end..].trim_start_matches('"').starts_with(':');
    let pieces: Vec<_> = if by_field {
        text.split_inclusive([',', '{', '[', '\n', '&', ';']).map(range).collect()
    } else {
        let words = text.split(|it: char| !it.is_alphanumeric() && !"._".contains(it));
        words.filter(|word| !word.is_empty()).map(range).filter(is_value).collect()
    };
    rng.choice(pieces).unwrap_or_default()
}

fn pick<'a>(texts: &[&'a str], rng: &mut Rng) -> &'a str {
    texts[rng.usize(..texts.len())]
}
