//! Tells what kind a foreign rule is. Neither format says so, so its fields must.

use serde_json::{Map, Value};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Flow,
    Degrade,
    Parameter,
    System,
    Authority,
    Gateway,
    ApiGroup,
    Guardian,
}

/// Fields that only one kind has.
const MARKS: [(Kind, &[&str]); 7] = [
    (Kind::Guardian, &["limitStrategy", "calculationConfigs", "resourceConfigs", "runMode"]),
    (Kind::ApiGroup, &["apiName", "predicateItems"]),
    (
        Kind::Gateway,
        &["resourceMode", "intervalSec", "interval", "burst", "paramItem", "maxQueueingTimeoutMs"],
    ),
    (Kind::Parameter, &["paramIdx", "paramFlowItemList", "durationInSec", "burstCount"]),
    (Kind::Degrade, &["timeWindow", "slowRatioThreshold", "minRequestAmount", "statIntervalMs"]),
    (
        Kind::System,
        &["qps", "maxThread", "highestCpuUsage", "highestSystemLoad", "avgLoad", "avgRt"],
    ),
    (Kind::Flow, &["refResource", "warmUpPeriodSec"]),
];

/// What one rule's fields say of its kind, and of its neighbours'.
#[derive(Clone, Copy)]
pub(super) struct Clues {
    marked: Option<Kind>,
    has_callers: bool,
    has_a_number: bool,
}

impl Clues {
    pub fn of(rule: &Map<String, Value>) -> Self {
        Self {
            marked: Kind::marked(rule),
            has_callers: rule.contains_key("limitApp"),
            has_a_number: rule.contains_key("count") || rule.contains_key("grade"),
        }
    }
}

impl Kind {
    /// The kind of each rule of one file. A rule such as `{"resource": "a", "count": 5}` could be
    /// of several kinds, and is of the same as its neighbours.
    pub fn of_each(rules: &[Option<Clues>]) -> Vec<Option<Self>> {
        let clues = || rules.iter().flatten();
        let mut marked = clues().filter_map(|it| it.marked);
        let usual = match marked.next() {
            Some(first) if marked.all(|kind| kind == first) => first,
            None if clues().any(|it| it.has_callers) && !clues().any(|it| it.has_a_number) => {
                Self::Authority
            }
            _ => Self::Flow,
        };
        rules.iter().map(|rule| Some((*rule)?.marked.unwrap_or(usual))).collect()
    }

    fn marked(rule: &Map<String, Value>) -> Option<Self> {
        let has_any = |names: &[&str]| names.iter().any(|name| rule.contains_key(*name));
        let is_flow = rule.contains_key("count") && rule.contains_key("strategy");
        let found = MARKS.iter().find(|(_, names)| has_any(names));
        found.map(|(kind, _)| *kind).or(is_flow.then_some(Self::Flow))
    }
}
