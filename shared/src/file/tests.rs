mod causes;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::rule::Rule;

const YAML: &str = "\
version: 1
behaviors:
  busy:
    kind: text
    body: Bitte später
rules:
  - enabled: true
    rule:
      name: checkout
      type: web
      targets:
        - path: /checkout
      mode: monitor
      limits:
        - kind: rate
          threshold: 100
      action:
        kind: behavior
        name: busy
";

fn read(text: &str) -> RulesFile {
    RulesFile::read(text.as_bytes()).unwrap_or_else(|faults| panic!("{faults}\n{text}"))
}

/// What is stored may hold a slip, and an export must keep that too.
fn exported(file: &RulesFile, format: Format) -> RulesFile {
    RulesFile::read_to_run(file.write(format).as_bytes()).unwrap()
}

fn faults(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let faults = RulesFile::read(bytes.as_ref()).unwrap_err();
    faults.in_file("f").lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    let said = faults(bytes);
    assert!(said.len() == 1 && said[0].contains(cause), "{said:?}");
}

fn with_condition(condition: &str) -> String {
    YAML.replace("/checkout\n", &format!("/checkout\n          conditions: [{condition}]\n"))
}

/// A file that holds `text` wherever a user's own words can go.
fn holding(text: &str, value: &Value) -> RulesFile {
    let name = crate::rule::check_behavior_name(text).map_or("plain", |()| text);
    let rule = json!({"name": name, "description": text, "type": "method",
        "targets": [{"interface": "Orders", "method": "place",
                     "conditions": [{"key": "caller", "op": "eq", "value": text}]}],
        "limits": [{"kind": "rate", "threshold": 1}], "expires_at": "2031-01-31T18:00:00Z"});
    let action = json!({"kind": "value", "value": {text: [text, value]}});
    RulesFile {
        behaviors: [(name.to_owned(), Action::from_json(&action).unwrap())].into(),
        rules: vec![FileRule {
            enabled: true,
            label_settings: None,
            rule: Rule::from_json(&rule).unwrap(),
        }],
        keep: Vec::new(),
    }
}

#[test]
fn a_clean_file_is_written_back_as_it_was() {
    assert_eq!(read(YAML).write(Format::Yaml), YAML);
    assert_eq!(RulesFile::default().write(Format::Yaml), "version: 1\nrules: []\n");
}

#[test]
fn files_as_people_save_them_read_like_a_clean_one() {
    let (clean, json) = (read(YAML), read(YAML).write(Format::Json));
    for text in [
        format!("# Ours\n\n---\n{}\n...\n", YAML.replace('\n', " # why\n\n")),
        YAML.replace("web", "WEB").replace("monitor", "Monitor").replace("true", "True"),
        YAML.replace("threshold: 100", "threshold: 1e2\n          period_ms: 1_000"),
        YAML.trim_end().to_owned(),
        format!("\n// Ours\n{}", json.replace("100", "100, /* why */")),
        json.replacen('{', "{\"$schema\": \"rules.schema.json\",", 1).replace("  ", "\t"),
    ] {
        assert_eq!(read(&text), clean, "{text}");
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(read(&windows), clean, "{text}");
        let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(RulesFile::read(&utf16).unwrap(), clean, "{text}");
    }
}

#[test]
fn anchors_and_merges_share_parts_of_rules() {
    let file = read(
        "version: 1
rules:
  - rule: &first {name: a, type: web, targets: [{path: /a}], limits: [{kind: hint}]}
  - rule: {<<: *first, name: b}",
    );
    assert_eq!((&*file.rules[1].rule.name, file.rules[1].enabled), ("b", false));
    assert_eq!(file.rules[1].rule.limits, file.rules[0].rule.limits);
}

#[test]
fn every_fault_comes_at_once_with_its_line_rule_and_field() {
    let second = "  - enabld: true\n    rule:\n      name: checkout\n      type: wep\n  - 7\n";
    let text =
        YAML.replace("threshold", "treshold").replace("    body:", "    status: 9\n    body:");
    let text = text.replace("      mode: monitor\n", "      mode: monitor\n      mode: block\n");
    assert_eq!(
        faults(format!("{text}{second}")),
        [
            "f:5: behaviors.busy.status: must be a whole number from 200 to 599",
            "f:15: rule \"checkout\": mode: is given twice; remove one",
            "f:17: rule \"checkout\": limits[0].threshold: is required",
            "f:18: rule \"checkout\": limits[0].treshold: is not a field here; did you mean threshold?",
            "f:22: rule \"checkout\": enabld: is not a field here; did you mean enabled?",
            "f:24: rule \"checkout\": name: is also that of an earlier rule; rename one",
            "f:25: rule \"checkout\": type: must be one of: web, method",
            "f:26: rules[2]: must be an object, in curly brackets",
        ]
    );
}

#[test]
fn faults_in_json_have_lines_too() {
    let text = "{\"version\": 1,\r\n\"version\": 1,\r\n\"rules\": [\r\n{\"rule\": {\"name\": 5}}]}";
    assert_eq!(
        faults(text),
        [
            "f:2: version: is given twice; remove one",
            "f:4: rules[0].rule.name: must be text, in quotes",
            "f:4: rules[0].rule.type: is required",
        ]
    );
}

#[test]
fn a_fault_in_each_of_many_rules_is_told() {
    let entry = |number| json!({"rule": {"name": format!("r{number}"), "type": "?"}});
    let file = json!({"version": 1, "rules": Value::from_iter((0..300).map(entry))});
    assert_eq!(faults(file.to_string()).len(), 300);
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    assert_refused("", "f: is empty");
    assert_refused("# Nothing yet\n", "f: is empty");
    assert_refused("[{\"resource\": \"a\"}]", "tidegate convert");
    assert_refused("version: 2\nnew: true", "f:1: version: is newer");
    assert_refused("version: 1\n", "rules: is required");
    assert_refused("version: 1\nrules:\n\t- a", "f:3: is not valid YAML");
    assert_refused("{\"version\": 1\n\"rules\": []}", "is not valid JSON");
    assert_refused(format!("{YAML}---\n{YAML}"), "more than one YAML document");
    assert_refused(b"version: 1\n# sp\xe4ter\nrules: []", "f:2: is not UTF-8");
    assert_refused(YAML.replace("true", "yes"), "f:7: rule \"checkout\": enabled: must be true or");
    assert_refused(YAML.replace("100", "0100"), "threshold: must be a whole number");
    let for_methods = YAML.replace("text", "exception").replace("body", "message");
    assert_refused(for_methods, "f:19: rule \"checkout\": action.name: is a behaviour that cannot");
}

#[test]
fn a_behavior_that_the_file_lacks_matters_only_when_it_stands_alone() {
    assert_eq!(read(YAML).stands_alone(), Ok(()));
    let lacking = read(&YAML.replace("name: busy", "name: idle")).stands_alone().unwrap_err();
    assert!(lacking.to_string().starts_with("rule \"checkout\": action.name: \"idle\""));
}

#[test]
fn a_condition_never_compares_other_text_than_was_written() {
    let value_of = |op: &str, value: &str| {
        let file = read(&with_condition(&format!("{{key: query.v, op: {op}, value: {value}}}")));
        let value = &file.to_json()["rules"][0]["rule"]["targets"][0]["conditions"][0]["value"];
        crate::call::text_of(value).into_owned()
    };
    for kept in ["no", "012", "2030-01-31", "12:30", "42", "1.5", "true"] {
        assert_eq!(value_of("eq", kept), kept);
    }
    assert_eq!(value_of("gt", "0.50"), "0.5");
    for (written, read) in [("1.10", "1.1"), ("1e3", "1000"), ("+49", "49"), ("True", "true")] {
        let text = with_condition(&format!("{{key: query.v, op: in, value: [a, {written}]}}"));
        assert_refused(text, &format!("conditions[0].value: YAML reads {written} as {read};"));
    }
}

#[test]
fn a_header_never_has_other_text_than_was_written() {
    let with = |value: &str| {
        format!(
            "version: 1\nrules: []\nbehaviors:\n  b:\n    kind: empty\n    headers:\n      A: {value}"
        )
    };
    assert_eq!(read(&with("60")).to_json()["behaviors"]["b"]["headers"]["A"], "60");
    assert_refused(with("1.10"), "headers: YAML reads 1.10 as 1.1;");
    assert_refused(with("1.10").replace("  b:", "  value:"), "YAML reads 1.10 as 1.1;");
    assert_refused(with("*"), "quote text that starts with *");
    let in_a_rule = YAML.replace("kind: behavior", "kind: empty");
    assert_refused(in_a_rule.replace("name: busy", "headers: {A: 0x1F}"), "YAML reads 0x1F as 31;");
    read(&with("1.10").replace("empty\n    headers:", "value\n    value:\n     headers:"));
}

#[test]
fn any_number_in_a_condition_survives_an_export() {
    let numbers = json!([1.0, -0.0, 1e21, 1e-7, 0.00001, 1.5, 7]);
    let condition = json!({"key": "caller", "op": "in", "value": numbers});
    let action = json!({"kind": "value", "value": condition});
    let rule = json!({"name": "a", "type": "method", "action": action,
        "targets": [{"interface": "Orders", "method": "*", "conditions": [condition]}],
        "limits": [{"kind": "rate", "threshold": 1}]});
    let document = json!({"version": 1, "behaviors": {"b": action}, "rules": [{"rule": rule}]});
    let file = RulesFile::read_to_run(document.to_string().as_bytes()).unwrap();
    assert_eq!(exported(&file, Format::Yaml), file);

    let rule = &file.rules[0].rule;
    let compared = json!(["1", "-0", "1000000000000000000000", "0.0000001", 0.00001, 1.5, 7]);
    assert_eq!(rule.targets[0].conditions[0].value(), compared);
    assert_eq!(json!(rule.action), action);
}

#[test]
fn a_repeated_override_is_not_quoted() {
    let per = "threshold: 100\n          per: {key: caller, overrides: {s3cret: 1, s3cret: 2}}";
    assert_refused(YAML.replace("threshold: 100", per), "limits[0].per.overrides: is given twice");
}

#[test]
fn files_past_a_limit_are_refused() {
    assert_refused(take(std::io::repeat(b' ')).unwrap(), "larger than 16 MiB");
    assert_refused("[".repeat(1_000_000), "nested more than 40");
    assert_refused(format!("rules: {}", "[".repeat(1_000_000)), "nested more than 40");
    assert_refused("- ".repeat(1_000_000), "nested more than 40");
    assert_refused(format!("[{}]", "0,".repeat(2_000_000)), "more than 2,000,000");
    let many = json!({"version": 1, "rules": vec![0; 10_001]}).to_string();
    assert_refused(many, "rules: has 10,001 items, and the most is 10,000");

    let large =
        json!({"version": 1, "rules": [{"rule": {"name": "a", "except": vec![0; 100_000]}}]});
    assert_refused(large.to_string(), "rules[0]: has more than 100,000 keys and values");
    let action = json!({"kind": "value", "value": vec![0; 30_000]});
    let behaviors = Value::from_iter((0..7).map(|name| (format!("b{name}"), action.clone())));
    let free = json!({"version": 1, "rules": [], "behaviors": behaviors}).to_string();
    assert_refused(&free, "more than 200,000 keys and values in its actions");
    assert_eq!(RulesFile::read_to_run(free.as_bytes()).unwrap().behaviors.len(), 7);

    let level = |it: usize| format!("a{0}: &a{0} [{1}]\n", it + 1, format!("*a{it}, ").repeat(9));
    assert_refused(format!("a0: &a0 x\n{}", String::from_iter((0..12).map(level))), "aliases");
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(1_000));
    assert_refused(long, "aliases");
}

#[test]
fn text_that_looks_like_something_else_survives_an_export() {
    let surprises = "no|On|y|null|~|123|012|1e3|0x1F|0o7|1_000|.inf|.NaN|1.10|12:30|2030-01-31|\
        2030-01-31T18:00:00Z|<<|=|*a|&a|!a|- a|a: b|a #b|#|---|...|{a}|[|'|\"|%|@|`|?| a|a |\
        a\nb|a\r\n|\n\n|\ta|\u{85}|\u{2028}|\u{feff}a|\u{1b}[2J|\0|限流|🌊|";
    let deepest = (0..30).fold(json!(1), |inner, _| json!([inner]));
    let value = json!([1.0, -0.5, 1e300, u64::MAX, i64::MIN, null, {}, []]);
    for text in surprises.split('|').chain([&*"long ".repeat(390)]) {
        for file in [holding(text, &value), holding(text, &deepest)] {
            assert_eq!(exported(&file, Format::Yaml), file, "{text:?}");
            assert_eq!(exported(&file, Format::Json), file, "{text:?}");
        }
    }
    // Other tools read YAML 1.1, to which these are not text.
    for text in ["no", "012", "12:30", "2030-01-31"] {
        let written = holding(text, &Value::Null).write(Format::Yaml);
        assert!(!written.contains(&format!("name: {text}\n")), "{written}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn any_text_survives_an_export(text in "(?s)([ -@\\[-`{-~ex\n\t]|.){0,8}") {
        let file = holding(&text, &Value::Null);
        prop_assert_eq!(&exported(&file, Format::Yaml), &file);
        prop_assert_eq!(&exported(&file, Format::Json), &file);
    }
}

#[test]
fn regexes_that_are_refused_count_towards_the_file_s_limit() {
    let condition = json!({"key": "path", "op": "regex", "value": r"\w{900}"});
    let rule = |number: usize| {
        let targets = json!([{"path": "/", "conditions": [condition]}]);
        let limits = json!([{"kind": "hint"}]);
        json!({"rule": {"name": number.to_string(), "type": "web", "targets": targets, "limits": limits}})
    };
    let said =
        faults(json!({"version": 1, "rules": Vec::from_iter((0..1_000).map(rule))}).to_string());
    assert!(said.len() == 17 && said[16].contains("the rest was not read"), "{said:?}");
}

#[test]
fn slips_within_yaml_s_brackets_are_named() {
    let said = |path: &str, limit: &str| {
        let rule =
            format!("name: r, type: web, targets: [{{path: {path}}}], limits: [{{{limit}}}]");
        faults(format!("version: 1\nrules: [{{rule: {{{rule}}}}}]")).join("\n")
    };
    for (said, fix) in [
        (said("/a", "kind: rate, threshold: 1,000"), "without commas"),
        (said("/a", "kind: rate, threshold:60"), "a space after the colon"),
        (said("/a", "kind: rate, threshold: '60'"), "with no quotes"),
        (said("/a/{id}", "kind: hint"), "quote text"),
    ] {
        assert!(said.contains(fix), "{said}");
    }
    assert_eq!(said("/a", "kind: rate, threshold: 1, x: 1").matches("burst").count(), 1);
}
