//! A rule to start from for a busy route, method, caller or client.

use serde_json::{Value, json};
use tidegate_shared::rule::{Limit, Rule};

use crate::apps::queries::{self, Ranked};
use crate::fleet::Hub;
use crate::model::error::Result;

/// The recent seconds that the suggested threshold is taken from.
const RECENT_SECONDS: usize = 5;

/// `list` is the busiest list that `name` is from. The threshold is half of what the busiest
/// machine gets now, which the preview then invites the user to improve on.
pub fn rule_for_busy(hub: &Hub, list: &str, name: &str) -> Result<Option<Value>> {
    let everywhere = |key, op, value: Value| json!({"path": "/**", "conditions": [{"key": key, "op": op, "value": value}]});
    let (kind, target) = match (list, name.split_once(' ')) {
        ("routes", Some((method, path))) => ("web", json!({"path": path, "methods": [method]})),
        ("methods", Some((interface, method))) => {
            ("method", json!({"interface": interface, "method": method}))
        }
        ("clients", _) if name.contains('/') => ("web", everywhere("ip", "cidr", json!([name]))),
        ("clients", _) => ("web", everywhere("ip", "eq", name.into())),
        ("callers", _) => {
            let busiest = queries::busiest(hub, None)?;
            let mut target = everywhere("caller", "eq", name.into());
            let calls = |list: &[Ranked]| list.first().map_or(0, |it| it.calls);
            // No method target covers every interface, so this offers the busiest.
            match busiest.methods.first().and_then(|it| it.name.split_once(' ')) {
                Some((interface, _)) if calls(&busiest.methods) > calls(&busiest.routes) => {
                    let conditions = target["conditions"].take();
                    target =
                        json!({"interface": interface, "method": "*", "conditions": conditions});
                    ("method", target)
                }
                _ => ("web", target),
            }
        }
        _ => return Ok(None),
    };
    let limits = json!([{"kind": "rate", "threshold": 10}]);
    let mut json =
        json!({"name": rule_name(name), "type": kind, "targets": [target], "limits": limits});
    if let Ok(rule) = Rule::from_json(&json)
        && let Some(rate) = rule.limits.first().and_then(Limit::rate)
        && let Some(estimate) = queries::estimate(hub, &rule, rate)
        && let Some(peak @ 1..) = estimate.busiest.iter().rev().take(RECENT_SECONDS).max()
    {
        json["limits"][0]["threshold"] = round(peak / 2).into();
    }
    Ok(Some(json))
}

/// "GET /reviews/{id}" gives "limit-get-reviews-id".
fn rule_name(busy: &str) -> String {
    let words = busy.split(|c: char| !c.is_alphanumeric() && c != '.').filter(|it| !it.is_empty());
    let name = ["limit"].into_iter().chain(words).collect::<Vec<_>>().join("-");
    name.to_lowercase().chars().take(64).collect()
}

/// Down to one significant digit, since it is only a guess.
fn round(number: u64) -> u64 {
    let unit = 10u64.pow(number.max(1).ilog10());
    number.max(1) / unit * unit
}
