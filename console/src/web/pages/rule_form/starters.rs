//! Rules to start from on the new-rule page, one for each common job.

use serde_json::{Value, json};
use tidegate_shared::rule::{CallType, Rule};

use super::input::FormInput;
use super::json;
use super::offer::Offer;
use crate::apps::queries::Endpoints;

pub struct Starter {
    pub slug: &'static str,
    pub title: &'static str,
    pub summary: &'static str,
    /// Whether it goes by something that only a web request has.
    needs_web: bool,
    /// One that does not fit itself to the app is a web rule, whatever type is asked for.
    rule: fn(&Endpoints, CallType) -> Value,
}

pub const STARTERS: &[Starter] = &[
    Starter {
        slug: "stay-up",
        title: "Stay up under overload",
        summary: "Finds its own limit; no number needed",
        needs_web: false,
        rule: Endpoints::stay_up_rule,
    },
    Starter {
        slug: "protect-login",
        title: "Protect a login",
        summary: "Ban an address that keeps failing",
        needs_web: true,
        // Case is ignored for whoever changes the key to an account's name.
        rule: |_, _| {
            let limit = json!({"kind": "rate", "threshold": 5, "period_ms": 60_000,
                               "per": {"key": "ip", "ignore_case": true},
                               "count_statuses": [401, 403], "ban_ms": 600_000, "scope": "cluster"});
            web_rule(json!({"path": "/login", "methods": ["POST"]}), limit)
        },
    },
    Starter {
        slug: "limit-each-api-key",
        title: "Limit each API key",
        summary: "Give every client its own budget",
        needs_web: true,
        rule: |_, _| {
            let limit = json!({"kind": "rate", "threshold": 600, "period_ms": 60_000,
                               "per": {"key": "header.x-api-key"}});
            web_rule(json!({"path": "/api/**"}), limit)
        },
    },
    Starter {
        slug: "api-plan",
        title: "Sell an API plan",
        summary: "A monthly quota, and a burst limit",
        needs_web: true,
        rule: |_, _| {
            let key = "header.x-api-key";
            let limits = json!([
                {"kind": "rate", "threshold": 100_000, "calendar": "month", "scope": "cluster",
                 "per": {"key": key, "missing": "refuse"}},
                {"kind": "rate", "threshold": 20, "per": {"key": key}},
            ]);
            json!({"type": "web", "targets": [{"path": "/api/**"}], "limits": limits})
        },
    },
    Starter {
        slug: "smooth-bursts",
        title: "Smooth a burst",
        summary: "Queue calls, and space them evenly",
        needs_web: false,
        rule: |_, _| {
            let limit = json!({"kind": "rate", "threshold": 50, "algorithm": "queue",
                               "max_wait_ms": 2_000});
            web_rule(json!({"path": "/**"}), limit)
        },
    },
    Starter {
        slug: "break-on-errors",
        title: "Break on errors",
        summary: "Rest a failing route, then ease back",
        needs_web: false,
        rule: |_, _| {
            let limit = json!({"kind": "breaker", "error_percent": 50, "phases": 3});
            web_rule(json!({"path": "/**"}), limit)
        },
    },
    Starter {
        slug: "shed-on-cpu",
        title: "Shed load on CPU",
        summary: "Refuse just enough to keep CPU down",
        needs_web: false,
        rule: |_, _| {
            let limit = json!({"kind": "cpu", "threshold_percent": 80, "period_ms": 10_000,
                               "shed": "gradual"});
            web_rule(json!({"path": "/**"}), limit)
        },
    },
];

fn web_rule(target: Value, limit: Value) -> Value {
    json!({"type": "web", "targets": [target], "limits": [limit]})
}

impl Starter {
    pub fn named(slug: &str) -> Option<&'static Self> {
        STARTERS.iter().find(|starter| starter.slug == slug)
    }

    pub fn rule(&self, endpoints: &Endpoints, call_type: CallType) -> Value {
        let mut rule = (self.rule)(endpoints, call_type);
        rule["name"] = self.slug.into();
        rule
    }

    pub fn suits(&self, is_web: bool) -> bool {
        is_web || !self.needs_web
    }
}

/// Puts a starter in a form, in place of what is blank or another starter's. All else stays, so the
/// starter's limits may come after the user's. In that case, this returns the first one's prefix.
pub(super) fn apply(
    slug: &str,
    input: &mut FormInput,
    endpoints: &Endpoints,
) -> Result<Option<String>, String> {
    let Some(chosen) = Starter::named(slug) else { return Ok(None) };
    let is_web = input.get("type") != "method";
    if !chosen.suits(is_web) {
        let title = chosen.title;
        return Err(format!(
            "“{title}” is for web requests. Change “Type”, or choose another start."
        ));
    }
    let form_of = |starter: &Starter, of| FormInput::of_rule(&starter.rule(endpoints, of));
    let forms_of = |starter| [CallType::Web, CallType::Method].map(|of| form_of(starter, of));
    let last = Starter::named(input.get("name")).map(forms_of);
    let [takes_name, takes_targets] = ["name", "targets["].map(|prefix| {
        let own = given(input, prefix);
        own.is_empty() || last.iter().flatten().any(|last| given(last, prefix) == own)
    });
    let call_type = match is_web {
        true if takes_targets => endpoints.main_type(),
        true => CallType::Web,
        false => CallType::Method,
    };
    let chosen = form_of(chosen, call_type);
    for (prefix, takes) in [("name", takes_name), ("targets[", takes_targets), ("type", is_web)] {
        if takes {
            input.copy_from(&chosen, prefix);
        }
    }

    let untouched = STARTERS.iter().flat_map(forms_of).chain([FormInput::of_rule(&blank_rule())]);
    let untouched = Vec::from_iter(
        untouched
            .flat_map(|form| form.rows("limits").into_iter().map(move |row| given(&form, &row))),
    );
    for row in input.rows("limits").iter().rev() {
        if untouched.contains(&given(input, row)) {
            input.remove_row(row);
        }
    }
    let mut first = None;
    for own in chosen.rows("limits") {
        let Some(row) = input.add_row("limits") else { break };
        for (name, text) in chosen.starting_with(&own) {
            input.set(name.replacen(&own, &row, 1), text);
        }
        remove_refused_rows(input, &row);
        first.get_or_insert(row);
    }
    Ok(first.filter(|row| row != "limits[0]."))
}

/// The user's own targets may leave out some that the starter's limit lists.
fn remove_refused_rows(input: &mut FormInput, limit: &str) {
    let (rule, _) = json::from_input(input, &Offer::for_rule(input).fields);
    let Err(problems) = Rule::from_input(&rule) else { return };
    for problem in problems.all().iter().rev().filter(|it| it.field.starts_with(limit)) {
        input.remove_row(&format!("{}.", problem.field));
    }
}

/// The fields under `prefix` that hold text, by the rest of their names.
fn given(input: &FormInput, prefix: &str) -> Vec<(String, String)> {
    let filled = input.starting_with(prefix).filter(|(_, text)| !text.trim().is_empty());
    filled.map(|(name, text)| (name.replacen(prefix, "", 1), text.to_owned())).collect()
}

/// What an empty form holds: one target and one rate limit.
pub fn blank_rule() -> Value {
    json!({"type": "web", "targets": [{"path": null}], "limits": [{"kind": "rate"}]})
}
