//! A command's output and exit code. Users' text stays text, in a terminal and in a pipe.

use std::io::{ErrorKind, Write};

use clap::Args;
use clap::builder::FalseyValueParser;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// What went wrong, with a line for each fault.
pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// A command's exit code.
#[derive(Clone, Copy)]
pub(crate) enum Exit {
    Done = 0,
    /// It ran, and found something that a script should act on.
    Notice = 1,
    Trouble = 2,
}

#[derive(Args)]
pub(crate) struct Output {
    /// Print the console's answer as JSON
    #[arg(long, env = "TIDEGATE_JSON", value_parser = FalseyValueParser::new())]
    pub json: bool,
}

impl Output {
    /// Prints the answer for a script, or what `in_words` makes of it for a person.
    pub fn show(&self, answer: &Value, in_words: impl FnOnce() -> Result<String>) -> Result<()> {
        if self.json { print_json(answer) } else { print(&in_words()?) }
    }
}

/// Writes to standard output. A reader that has left, such as `head`, has all that it wants.
pub(crate) fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}").into())
        }
        _ => Ok(()),
    }
}

pub(crate) fn print_json(json: &Value) -> Result<()> {
    print(&indented(json))
}

/// JSON itself escapes only the control characters below the space.
fn indented(json: &Value) -> String {
    let mut safe = String::new();
    for c in format!("{json:#}\n").chars() {
        match c != '\n' && steers_a_terminal(c) {
            true => safe += &format!("\\u{:04x}", u32::from(c)),
            false => safe.push(c),
        }
    }
    safe
}

/// Writes one line to standard error, where a failure could not be reported.
pub(crate) fn warn(line: &str) {
    _ = writeln!(std::io::stderr(), "{}", plain(line));
}

/// `text` as one line, with whatever a terminal would obey spelt out.
pub(crate) fn plain(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if steers_a_terminal(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

/// Control characters, line separators, and the marks that reorder text.
fn steers_a_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Reads the console's answer.
pub(crate) fn read<T: DeserializeOwned>(answer: &Value) -> Result<T> {
    Ok(serde_path_to_error::deserialize(answer).map_err(|why| {
        format!("cannot read the console's answer ({why}); is it another release of Tidegate?")
    })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\u{9b}1m\r\n\u{202e}\x7f";

    #[test]
    fn text_cannot_steer_a_terminal_and_keeps_its_script() {
        assert_eq!(plain(HOSTILE), r"a\u{1b}[2J\u{9b}1m\r\n\u{202e}\u{7f}");
        assert_eq!(plain("结账 é \"a\\d\" 👩‍💻"), "结账 é \"a\\d\" 👩‍💻");
    }

    #[test]
    fn json_is_as_safe_and_means_the_same() {
        let json = serde_json::json!({ HOSTILE: [HOSTILE, "结账"] });
        let text = indented(&json);
        assert!(!text.replace('\n', "").contains(steers_a_terminal), "{text:?}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), json);
    }
}
