//! A fault names its real cause.

use super::*;

#[test]
fn a_quoted_number_or_flag_is_named() {
    assert_refused(YAML.replace("version: 1", "version: \"1\""), "must be 1, with no quotes");
    assert_refused(YAML.replace("true", "'true'"), "must be true or false, with no quotes");
    let cpu = YAML.replace("rate", "cpu").replace("threshold: 100", "threshold_percent: \"80\"");
    assert_refused(cpu, "from 0 to 100, with no quotes");
}

#[test]
fn a_markdown_fence_is_named() {
    let json = read(YAML).write(Format::Json);
    assert_refused(format!("```json\n{json}```\n"), "f:1: is in a Markdown code fence");
    assert_refused(format!("Try this:\n\n```\n{YAML}```"), "f:3: is in a Markdown code fence");
    read(&YAML.replace("Bitte später", "|\n      ```\n      busy\n      ```"));
}

#[test]
fn a_character_that_cannot_be_told_from_another_is_named() {
    let json = read(YAML).write(Format::Json);
    for (text, cause) in [
        (YAML.replace("web", "web\u{200b}"), "type: has a zero-width character (U+200B)"),
        (YAML.replace("100", "１００"), "threshold: has a fullwidth character (U+FF11)"),
        (YAML.replace("threshold", "thres\u{ad}hold"), "has a soft hyphen (U+00AD)"),
        (YAML.replace("kind: rate", "ｋind: rate"), "type k in its place"),
        (
            YAML.replace("type: ", "type:\u{a0}"),
            "f:10: has a no-break space (U+00A0) at character 12",
        ),
        (YAML.replace("type: ", "type："), "f:10: has a fullwidth character (U+FF1A)"),
        (YAML.replace("      type", "\u{a0}     type"), "f:10: has a no-break space"),
        (YAML.replace("  ", "\u{a0}\u{a0}"), "f:3: has a no-break space"),
        (json.replace("\"web\"", "“web”"), "has a curly quote (U+201C)"),
        (format!("\u{200b}{json}"), "f:1: has a zero-width character"),
    ] {
        assert_refused(text, cause);
    }
    let elsewhere = YAML.replace("Bitte später", "Bitte\u{a0}warten").replace("rules:", "\trules:");
    assert_refused(elsewhere, "is not valid YAML");
}

#[test]
fn a_number_that_would_lose_digits_is_a_fault_in_either_format() {
    let action = r#"{"kind": "value", "value": 12345678901234567890123}"#;
    assert_refused(format!("version: 1\nrules: []\nbehaviors:\n  b: {action}"), "in quotes");
    let json = format!(r#"{{"version": 1, "rules": [], "behaviors": {{"b": {action}}}}}"#);
    assert_refused(json, "behaviors.b.value: has a number with more digits");
}

#[test]
fn one_rule_by_itself_is_told_from_a_rules_file() {
    let lone = "name: a\ntype: web\ntargets: [{path: /a}]\nlimits: [{kind: hint}]";
    assert!(matches!(Content::read(lone.as_bytes()), Ok(Content::Rule(_))));
    assert!(matches!(Content::read(YAML.as_bytes()), Ok(Content::Rules(_))));
    let faults = Content::read(lone.replace("/a", "a").as_bytes()).unwrap_err();
    assert!(faults.in_file("f").starts_with("f:3: targets[0].path: must start with /"), "{faults}");
    assert_refused(lone, "is one rule");
}

#[test]
fn a_tag_with_any_kind_of_space_after_its_name_gets_a_reason() {
    for space in ['\u{85}', '\u{a0}', '\u{1680}', '\u{2028}', '\u{2029}', '\u{3000}'] {
        let call = serde_json::json!({format!("type{space}"): "web", "uri": "/"});
        let Err(problems) = crate::description::Description::from_json(&call) else { panic!() };
        assert!(problems.first().field.starts_with("type"), "{problems:?}");
    }
}
