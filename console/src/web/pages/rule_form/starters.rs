//! Rules to start from on the new-rule page, one for each common job.

use serde_json::{Value, json};

use super::input::FormInput;

pub struct Starter {
    pub slug: &'static str,
    pub title: &'static str,
    pub summary: &'static str,
    /// Whether it goes by something that only a web request has.
    needs_web: bool,
    target: fn() -> Value,
    limits: fn() -> Value,
}

pub const STARTERS: &[Starter] = &[
    Starter {
        slug: "protect-login",
        title: "Protect a login",
        summary: "Ban an address that keeps failing",
        needs_web: true,
        target: || json!({"path": "/login", "methods": ["POST"]}),
        // Case is ignored for whoever changes the key to an account's name.
        limits: || {
            json!([{"kind": "rate", "threshold": 5, "period_ms": 60_000,
                    "per": {"key": "ip", "ignore_case": true},
                    "count_statuses": [401, 403], "ban_ms": 600_000}])
        },
    },
    Starter {
        slug: "limit-each-api-key",
        title: "Limit each API key",
        summary: "Give every client its own budget",
        needs_web: true,
        target: || json!({"path": "/api/**"}),
        limits: || {
            json!([{"kind": "rate", "threshold": 600, "period_ms": 60_000,
                    "per": {"key": "header.x-api-key"}}])
        },
    },
    Starter {
        slug: "smooth-bursts",
        title: "Smooth a burst",
        summary: "Queue calls, and space them evenly",
        needs_web: false,
        target: || json!({"path": "/**"}),
        limits: || json!([{"kind": "rate", "threshold": 50, "algorithm": "queue", "max_wait_ms": 2_000}]),
    },
    Starter {
        slug: "break-on-errors",
        title: "Break on errors",
        summary: "Rest a failing route, then ease back",
        needs_web: false,
        target: || json!({"path": "/**"}),
        limits: || json!([{"kind": "breaker", "error_percent": 50, "phases": 3}]),
    },
    Starter {
        slug: "shed-on-cpu",
        title: "Shed load on CPU",
        summary: "Refuse just enough to stay up",
        needs_web: false,
        target: || json!({"path": "/**"}),
        limits: || json!([{"kind": "cpu", "threshold_percent": 80, "period_ms": 10_000, "shed": "gradual"}]),
    },
];

impl Starter {
    pub fn rule(&self) -> Value {
        json!({"name": self.slug, "type": "web", "targets": [(self.target)()], "limits": (self.limits)()})
    }

    pub fn suits(&self, is_web: bool) -> bool {
        is_web || !self.needs_web
    }
}

/// Puts a starter in a form, in place of what is blank or another starter's. All else stays, so the
/// starter's limit may come after the user's. In that case, this returns its prefix.
pub(super) fn apply(slug: &str, input: &mut FormInput) -> Result<Option<String>, String> {
    let Some(chosen) = STARTERS.iter().find(|starter| starter.slug == slug) else {
        return Ok(None);
    };
    if !chosen.suits(input.get("type") != "method") {
        let title = chosen.title;
        return Err(format!(
            "“{title}” is for web requests. Change “Type”, or choose another start."
        ));
    }
    let form_of = |starter: &Starter| FormInput::of_rule(&starter.rule());
    let last = STARTERS.iter().find(|starter| starter.slug == input.get("name")).map(form_of);
    let mut chosen = form_of(chosen);
    for prefix in ["name", "targets["] {
        let own = given(input, prefix);
        if own.is_empty() || last.as_ref().is_some_and(|last| given(last, prefix) == own) {
            input.copy_from(&chosen, prefix);
        }
    }

    let untouched = STARTERS.iter().map(form_of).chain([FormInput::of_rule(&blank_rule())]);
    let untouched = Vec::from_iter(untouched.map(|form| given(&form, "limits[0].")));
    for row in input.rows("limits").iter().rev() {
        if untouched.contains(&given(input, row)) {
            input.remove_row(row);
        }
    }
    let Some(row) = input.add_row("limits") else { return Ok(None) };
    chosen.rename("limits[0]", row.trim_end_matches('.'));
    input.copy_from(&chosen, &row);
    Ok((row != "limits[0].").then_some(row))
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
