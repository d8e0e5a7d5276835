//! A rule to start from for a busy route, method, caller or client.

use serde_json::Value;
use tidegate_shared::rule::{CallType, Rule};

use crate::apps::queries::{self, Calls, Ranked, Source, SourceKind};
use crate::fleet::Hub;
use crate::model::error::Result;

const WITHOUT_TRAFFIC: u64 = 10;

/// `list` is the busiest list that `name` is from. If those calls have jumped, the limit restores
/// their earlier level. If not, it is half of what the busiest machine gets now.
pub fn rule_for_busy(hub: &Hub, list: &str, name: &str) -> Result<Option<Value>> {
    let to = |call_type| Calls { call_type, endpoint: Some(name.to_owned()), source: None };
    let from = |kind| Calls {
        call_type: CallType::Web,
        endpoint: None,
        source: Some(Source { kind, name: name.to_owned() }),
    };
    let calls = match list {
        "routes" if name.contains(' ') => to(CallType::Web),
        "methods" if name.contains(' ') => to(CallType::Method),
        "clients" => from(SourceKind::Client),
        "callers" => {
            let busiest = queries::busiest(hub, None)?;
            let calls = |list: &[Ranked]| list.first().map_or(0, |it| it.calls);
            // No method target covers every interface, so this offers the busiest.
            match busiest.methods.first().and_then(|it| it.name.split_once(' ')) {
                Some((interface, _)) if calls(&busiest.methods) > calls(&busiest.routes) => Calls {
                    call_type: CallType::Method,
                    endpoint: Some(format!("{interface} *")),
                    ..from(SourceKind::Caller)
                },
                _ => from(SourceKind::Caller),
            }
        }
        _ => return Ok(None),
    };
    let rule = Rule::from_json(&calls.rule(WITHOUT_TRAFFIC, 1_000, None));
    let limit = rule.ok().and_then(|rule| limit_for(hub, &rule));
    let (threshold, period_ms) = limit.unwrap_or((WITHOUT_TRAFFIC, 1_000));
    Ok(Some(calls.rule(threshold, period_ms, None)))
}

fn limit_for(hub: &Hub, rule: &Rule) -> Option<(u64, u64)> {
    let machines = queries::machines_called(hub, rule);
    let peak = machines.iter().map(|(_, peak)| *peak).max()?;
    let restoring = queries::jump(hub).and_then(|jump| jump.restoring(rule, machines.len()));
    Some(restoring.unwrap_or((round(peak / 2), 1_000)))
}

/// Down to one significant digit, since it is only a guess.
fn round(number: u64) -> u64 {
    let unit = 10u64.pow(number.max(1).ilog10());
    number.max(1) / unit * unit
}
