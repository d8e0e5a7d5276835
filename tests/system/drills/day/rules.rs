//! The day's rules. Their periods outlast the drill, so the model needs no clock to refill them.

use serde_json::{Value, json};

pub const CUSTOMER: &str = "x-customer";
const DAY_MS: u64 = 86_400_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// For each customer, on all machines together.
    Cluster { quota: u64, is_strict: bool },
    /// For each customer, on each machine.
    Machine { quota: u64 },
    /// One call a second, and then a ban. So after that second, only the ban can refuse.
    Ban,
    /// Refuses everything, but is disabled for one zone, by its label.
    Zoned,
}

/// The large quotas are leased ahead, and the small ones are not.
pub const RULES: [Rule; 7] = [
    Rule::Cluster { quota: 500, is_strict: false },
    Rule::Cluster { quota: 500, is_strict: true },
    Rule::Cluster { quota: 10, is_strict: false },
    Rule::Cluster { quota: 10, is_strict: true },
    Rule::Machine { quota: 5 },
    Rule::Ban,
    Rule::Zoned,
];

impl Rule {
    /// Its path too.
    pub fn name(self) -> String {
        match self {
            Self::Cluster { quota, is_strict: false } => format!("cluster-{quota}"),
            Self::Cluster { quota, is_strict: true } => format!("strict-{quota}"),
            Self::Machine { quota } => format!("machine-{quota}"),
            Self::Ban => "ban".to_owned(),
            Self::Zoned => "zoned".to_owned(),
        }
    }

    pub fn quota(self) -> u64 {
        match self {
            Self::Cluster { quota, .. } | Self::Machine { quota } => quota,
            Self::Ban => 1,
            Self::Zoned => 0,
        }
    }

    pub fn is_leased(self) -> bool {
        self.quota() >= 100
    }

    pub fn stored(self) -> Value {
        let mut limit = json!({"kind": "rate", "threshold": self.quota(), "period_ms": DAY_MS});
        if self != Self::Zoned {
            limit["per"] = json!({"key": format!("header.{CUSTOMER}")});
        }
        match self {
            Self::Cluster { is_strict, .. } => {
                (limit["scope"], limit["strict"]) = ("cluster".into(), is_strict.into());
            }
            Self::Ban => (limit["period_ms"], limit["ban_ms"]) = (1_000.into(), DAY_MS.into()),
            Self::Machine { .. } | Self::Zoned => {}
        }
        let name = self.name();
        json!({"name": name, "type": "web", "targets": [{"path": format!("/{name}")}], "limits": [limit]})
    }

    /// It has the same threshold, so a cluster quota is the same while it runs.
    pub fn canary(self, has_another_period: bool) -> Value {
        let mut rule = self.stored();
        rule["action"] = json!({"kind": "text", "status": 429, "body": "On trial"});
        if has_another_period {
            rule["limits"][0]["period_ms"] = (DAY_MS / 2).into();
        }
        rule
    }
}
