//! What a rule's `resource` stands for.

use serde_json::{Value, json};

use super::common::{note_final_slash, path_test, whole_match};
use super::group::Groups;
use crate::convert::UncheckedRule;
use crate::convert::fields::Fields;

const HTTP_METHODS: [&str; 8] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"];

pub(super) struct Resource {
    pub name: String,
    pub is_web: bool,
    /// Whether it stands for many resources, each with figures of its own.
    pub is_pattern: bool,
    pub targets: Vec<Value>,
}

impl Resource {
    /// The rule's own resource.
    pub fn of(rule: &Fields, groups: &Groups) -> Option<Self> {
        match rule.flag("regex") {
            Some(true) => Self::pattern(rule),
            _ => Self::named(rule, "resource", groups),
        }
    }

    pub fn of_group(rule: &Fields, field: &str, name: String, groups: &Groups) -> Option<Self> {
        let targets = groups.targets(rule, field, &name)?;
        Some(Self { name, is_web: true, is_pattern: false, targets })
    }

    pub fn named(rule: &Fields, field: &str, groups: &Groups) -> Option<Self> {
        rule.require(&[field]);
        let name = rule.text(field)?;
        if groups.has(&name) {
            return Self::of_group(rule, field, name, groups);
        }
        if name.trim() != name {
            rule.differs(field, "has spaces around it, which Sentinel keeps; they are dropped");
        }
        let (methods, path) = split_http_method(name.trim());
        let is_web = path.starts_with('/');
        let target = if is_web {
            if path.contains('*') {
                let why = "is a wildcard here; in Sentinel, * is only a part of the name";
                rule.differs(field, why);
            }
            note_final_slash(rule, field, path);
            json!({"path": path, "methods": methods, "case_sensitive": true})
        } else {
            method_target(rule, field, name.trim())?
        };
        Some(Self { name, is_web, is_pattern: false, targets: vec![target] })
    }

    fn pattern(rule: &Fields) -> Option<Self> {
        rule.require(&["resource"]);
        let name = rule.text("resource")?;
        let (methods, path) = split_http_method(name.strip_prefix('^').unwrap_or(&name));
        if !path.trim_start_matches('\\').starts_with('/') {
            let why = "is true, and only a pattern that starts with / or GET:/ has an equivalent; \
                       write a rule for each interface";
            return rule.fail("regex", why);
        }
        let starts_anew = |branch: &str| !methods.is_empty() || !branch.starts_with(['/', '^']);
        if later_branches(path).any(starts_anew) {
            let why = "is true, and the pattern has alternatives that are not plain paths; \
                       write a rule for each";
            return rule.fail("regex", why);
        }
        let why = "is true: the pattern is tried on each request's path, not on the name of its \
                   route, and applies even where the path has a rule of its own";
        rule.differs("regex", why);
        let mut target = path_test("regex", &whole_match(path));
        target["methods"] = json!(methods);
        Some(Self { name, is_web: true, is_pattern: true, targets: vec![target] })
    }

    /// Narrows every target.
    pub fn require(&mut self, condition: &Value) {
        for target in &mut self.targets {
            match &mut target["conditions"] {
                Value::Array(conditions) => conditions.push(condition.clone()),
                none => *none = json!([condition]),
            }
        }
    }

    /// A rule with one limit, named after this resource and `purpose`.
    pub fn limited(self, purpose: &str, limit: Value) -> UncheckedRule {
        let call_type = if self.is_web { "web" } else { "method" };
        UncheckedRule {
            name: format!("{} {purpose}", self.name),
            enabled: true,
            rule: json!({"type": call_type, "targets": self.targets, "limits": [limit]}),
            targets_from: "resource",
        }
    }
}

/// What follows each `|` that is in no group.
fn later_branches(regex: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut is_escaped) = (0, false);
    regex.char_indices().filter_map(move |(at, c)| {
        match (std::mem::take(&mut is_escaped), c) {
            (false, '\\') => is_escaped = true,
            (false, '(' | '[') => depth += 1,
            (false, ')' | ']') => depth -= 1,
            (false, '|') if depth <= 0 => return Some(&regex[at + 1..]),
            _ => {}
        }
        None
    })
}

/// Splits `GET:/orders`. Any other name comes back whole.
fn split_http_method(name: &str) -> (Vec<&str>, &str) {
    let is_method = |text: &str| HTTP_METHODS.iter().any(|known| known.eq_ignore_ascii_case(text));
    match name.split_once(':') {
        Some((method, path)) if is_method(method) && path.starts_with(['/', '\\']) => {
            (vec![method], path)
        }
        _ => (Vec::new(), name),
    }
}

fn method_target(rule: &Fields, field: &str, name: &str) -> Option<Value> {
    let Some((head, _)) = name.split_once('(') else {
        if name.contains('/') {
            let why = "looks like an outgoing request or a gRPC method, but is taken for an \
                       interface's name; only calls checked under that name are limited";
            rule.differs(field, why);
        } else if name.contains(':') {
            let why = "has no (types), so all of it is taken for an interface's name; only calls \
                       checked under that name are limited";
            rule.differs(field, why);
        }
        return Some(json!({"interface": name, "method": "*"}));
    };
    let why = "must be interface:method(types), with no prefix, version or group, \
               which a target cannot tell apart";
    match (head.matches(':').count(), name.split_once(':')) {
        (1, Some((interface, method))) => Some(json!({"interface": interface, "method": method})),
        _ => rule.fail(field, why),
    }
}
