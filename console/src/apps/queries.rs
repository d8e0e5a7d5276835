//! What pages and the API show. Whatever is said of a machine's state comes from its reports.

mod adaptive;
mod apps;
mod budgets;
mod busiest;
mod calls;
mod canaries;
mod comparison;
mod estimate;
mod explain;
mod figures;
mod filter;
mod jump;
mod lookup;
mod machines;
mod proxies;
mod range;
mod referent;
mod refusals;
mod rule_status;
mod rules;
mod search;
mod slowdown;
mod stats;
mod stay_up;
mod switch;

pub(crate) use self::adaptive::{AdaptiveState, AdaptiveStatus, adaptive_modes, adaptive_status};
pub(crate) use self::apps::{
    AppSummary, BehaviorView, TokenView, agent_tokens, app, behavior, behaviors,
};
pub(crate) use self::busiest::{Busiest, Ranked, Values, busiest, values};
pub(crate) use self::calls::{Calls, Source, SourceKind};
pub(crate) use self::canaries::{EndedCanary, LiveCanary};
pub(crate) use self::comparison::{Comparison, compare};
pub(crate) use self::estimate::{Bias, Estimate, Victims, estimate};
pub(crate) use self::explain::{Explanation, explain};
pub(crate) use self::figures::AppFigures;
pub(crate) use self::filter::machines_called;
pub(crate) use self::jump::{Jump, Reach, balancers, jump};
pub(crate) use self::lookup::{KeyUsage, Lookup, MissingReason, Subject, lookup};
pub(crate) use self::machines::{
    FEW_OFFLINE, MachineView, RuleOnMachine, Runs, machines, machines_with_rules, proxy_advice,
    take_many_offline,
};
pub(crate) use self::proxies::{ProxyAdvice, reads_ip};
pub(crate) use self::range::{TimeRange, timestamp};
pub(crate) use self::referent::referent;
pub(crate) use self::refusals::{FoundRefusals, RefusalSearch, refusals};
pub(crate) use self::rule_status::RuleStatus;
pub(crate) use self::rules::{
    RuleSummary, RuleView, revision, rule, rule_with_canaries, stored_rule, stored_rules, summaries,
};
pub(crate) use self::search::Search;
pub(crate) use self::slowdown::{Cover, Slowdown, adaptive_cover, slowdown};
pub(crate) use self::stats::{Moment, moments, steps};
pub(crate) use self::stay_up::{Endpoints, endpoints, stay_up_rule};
pub(crate) use self::switch::switch;
