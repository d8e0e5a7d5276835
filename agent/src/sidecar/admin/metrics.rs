//! `/metrics`. The only label that users choose is a rule's name, so labels are bounded.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use http::StatusCode;
use tidegate_shared::exposition::Exposition;

use crate::RuleStatus;
use crate::http::response::own_answer;
use crate::sidecar::api::ApiAnswer;
use crate::sidecar::context::SidecarContext;

pub(super) fn page(context: &SidecarContext) -> ApiAnswer {
    let (engine, rules) = (context.guard.engine_for_metrics(), context.guard.rules());
    let mut page = Exposition::default();
    page.counter("tidegate_decisions_total", "Calls that each rule decided.");
    for (rule, status) in &rules {
        page.sample(&[("rule", rule), ("outcome", "admitted")], status.admitted);
        page.sample(&[("rule", rule), ("outcome", "refused")], status.refused);
        // What an adaptive limit would refuse is unknown, which a 0 would hide.
        if status.would_refuse > 0 || status.adaptation.is_none() {
            page.sample(&[("rule", rule), ("outcome", "would_refuse")], status.would_refuse);
        }
    }
    add_adaptive_limits(&mut page, &rules);
    page.gauge("tidegate_breaker_open", "Whether one of a rule's breakers is open.");
    for (rule, status) in &rules {
        if let Some(is_open) = status.is_breaker_open {
            page.sample(&[("rule", rule)], u8::from(is_open));
        }
    }
    let help = "Whether one of a rule's cluster limits has lost its keeper.";
    page.gauge("tidegate_cluster_fallback", help);
    for (rule, status) in &rules {
        if let Some(is_on_fallback) = status.is_on_fallback {
            page.sample(&[("rule", rule)], u8::from(is_on_fallback));
        }
    }
    page.gauge("tidegate_rules", "Rules in force, canaries included.")
        .sample(&[], engine.rules().len());
    let health = context.guard.health();
    let help = "0 while a job of the agent waits to restart after a panic.";
    page.gauge("tidegate_background_up", help).sample(&[], u8::from(health.restarting.is_empty()));
    page.counter("tidegate_background_restarts_total", "Restarts of those jobs after a panic.")
        .sample(&[], health.restarts);
    if context.options.rules.is_none() {
        page.gauge("tidegate_console_connected", "Whether the agent has its console.")
            .sample(&[], u8::from(health.is_connected));
    }
    if context.options.fallback_rules.is_some() {
        page.gauge("tidegate_fallback_rules", "Whether the agent runs its --fallback-rules.")
            .sample(&[], u8::from(context.guard.runs_fallback()));
    }
    page.gauge("tidegate_tracked_keys", "Keys that have a budget in memory.")
        .sample(&[], engine.host().tracked_keys());
    page.gauge(
        "tidegate_waiting_calls",
        "Calls that wait in a queue, for a keeper or for a place.",
    )
    .sample(&[], engine.host().waiting_calls());
    page.counter("tidegate_keeper_waits_total", "Calls that had to ask a cluster limit's keeper.")
        .sample(&[], engine.host().keeper_waits());
    let help = "Requests that the service gave no answer to.";
    page.counter("tidegate_upstream_failures_total", help)
        .sample(&[], context.upstream_failures.load(Relaxed));
    page.counter("tidegate_overloads_total", "Calls that got 503 for lack of memory or files.")
        .sample(&[], context.overloads.load(Relaxed));
    let (memory, files) = (context.server.budget.memory(), context.server.budget.files());
    page.gauge("tidegate_budget_used", "What connections and calls take of each budget.")
        .sample(&[("budget", "memory_bytes")], memory.0)
        .sample(&[("budget", "files")], files.0);
    page.gauge("tidegate_budget_size", "What they may take.")
        .sample(&[("budget", "memory_bytes")], memory.1)
        .sample(&[("budget", "files")], files.1);
    own_answer(StatusCode::OK, Some(Exposition::CONTENT_TYPE), page.finish())
}

fn add_adaptive_limits(page: &mut Exposition, rules: &BTreeMap<String, RuleStatus>) {
    let adaptive = || rules.iter().filter_map(|(rule, it)| Some((rule.as_str(), it.adaptation?)));
    let help = "The calls at once that an adaptive limit allows. Absent while none is in force.";
    page.gauge("tidegate_adaptive_limit", help);
    for (rule, limit) in adaptive().filter_map(|(rule, it)| Some((rule, it.limit?))) {
        page.sample(&[("rule", rule)], limit);
    }
    page.gauge("tidegate_adaptive_in_flight", "The calls in flight that count towards it.");
    for (rule, adaptation) in adaptive() {
        page.sample(&[("rule", rule)], adaptation.in_flight);
    }
    page.counter("tidegate_adaptive_calls_total", "The calls of each priority that met it.");
    for (rule, adaptation) in adaptive() {
        for (outcome, calls) in [("admitted", adaptation.admitted), ("lost", adaptation.lost)] {
            for (priority, count) in calls.named() {
                page.sample(&[("rule", rule), ("priority", priority), ("outcome", outcome)], count);
            }
        }
    }
}
