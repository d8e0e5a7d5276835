//! Rules files, in YAML and JSON.

use serde_json::json;
use tidegate_shared::file::{Format, RulesFile};

use crate::fuzzer::{fuzz, items};
use crate::support::*;

#[test]
fn fuzz_json_files() {
    let mut samples = written(Format::Json);
    samples.push("// None yet\n{version: 1, /* so far */ 'rules': [],}".to_owned());
    fuzz(200, &samples, check);
}

#[test]
fn fuzz_yaml_files() {
    let mut samples = written(Format::Yaml);
    samples.push(include_str!("samples/by-hand.yaml").to_owned());
    fuzz(200, &samples, check);
}

/// A file for each sample rule.
fn written(format: Format) -> Vec<String> {
    let file = |rule| {
        format.write(&json!({
            "version": 1,
            "behaviors": {"busy": {"kind": "empty"}},
            "rules": [{"enabled": true, "rule": rule}],
        }))
    };
    items(RULES).into_iter().map(file).collect()
}

fn check(input: &[u8]) -> bool {
    let mut file = match RulesFile::read(input) {
        Ok(file) => file,
        Err(faults) => {
            let lines = 1..=input.iter().filter(|byte| b"\r\n".contains(byte)).count() + 2;
            for fault in faults.all() {
                assert!(fault.line.is_none_or(|line| lines.contains(&line)), "{fault}");
                assert!(!fault.message.contains("just now"), "the YAML parser panicked");
                assert_printable(&fault.to_string());
            }
            return false;
        }
    };
    file.rules.sort_by(|a, b| a.rule.name.cmp(&b.rule.name));
    for format in [Format::Yaml, Format::Json] {
        let again = RulesFile::read(file.write(format).as_bytes());
        let again = again.unwrap_or_else(|faults| panic!("as {format:?}: {faults}"));
        assert_eq!(again.to_json(), file.to_json(), "as {format:?}");
        assert!(again == file, "as {format:?}");
    }
    true
}
