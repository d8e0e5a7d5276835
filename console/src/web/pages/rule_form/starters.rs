//! Rules to start from on the new-rule page, one for each common job.

use serde_json::{Value, json};

use super::input::FormInput;

pub struct Starter {
    pub slug: &'static str,
    pub title: &'static str,
    pub summary: &'static str,
    target: fn() -> Value,
    limits: fn() -> Value,
}

pub const STARTERS: &[Starter] = &[
    Starter {
        slug: "protect-login",
        title: "Protect a login",
        summary: "Ban an address that keeps failing",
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
        target: || json!({"path": "/**"}),
        limits: || json!([{"kind": "rate", "threshold": 50, "algorithm": "queue", "max_wait_ms": 2_000}]),
    },
    Starter {
        slug: "break-on-errors",
        title: "Break on errors",
        summary: "Rest a failing route, then ease back",
        target: || json!({"path": "/**"}),
        limits: || json!([{"kind": "breaker", "error_percent": 50, "phases": 3}]),
    },
    Starter {
        slug: "shed-on-cpu",
        title: "Shed load on CPU",
        summary: "Refuse just enough to stay up",
        target: || json!({"path": "/**"}),
        limits: || json!([{"kind": "cpu", "threshold_percent": 80, "period_ms": 10_000, "shed": "gradual"}]),
    },
];

impl Starter {
    pub fn rule(&self) -> Value {
        json!({"name": self.slug, "type": "web", "targets": [(self.target)()], "limits": (self.limits)()})
    }
}

/// Replaces a form's limits with a starter's. A name and targets that the user gave stay.
pub(super) fn apply(slug: &str, input: &mut FormInput) {
    let Some(chosen) = STARTERS.iter().find(|starter| starter.slug == slug) else { return };
    let given = |input: &FormInput, prefix| {
        let filled = input.starting_with(prefix).filter(|(_, text)| !text.trim().is_empty());
        Vec::from_iter(filled.map(|(name, text)| (name.to_owned(), text.to_owned())))
    };
    let last = STARTERS.iter().find(|starter| starter.slug == input.get("name"));
    let last = last.map(|starter| FormInput::of_rule(&starter.rule()));
    let chosen = FormInput::of_rule(&chosen.rule());
    for prefix in ["name", "targets[", "limits["] {
        let own = given(input, prefix);
        let is_left_over = last.as_ref().is_some_and(|last| given(last, prefix) == own);
        if own.is_empty() || is_left_over || prefix == "limits[" {
            input.copy_from(&chosen, prefix);
        }
    }
}

/// What an empty form holds: one target and one rate limit.
pub fn blank_rule() -> Value {
    json!({"type": "web", "targets": [{"path": null}], "limits": [{"kind": "rate"}]})
}
