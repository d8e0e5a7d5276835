//! Users, API tokens and webhooks, and how far each one reaches.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Each role may do all that those before it may.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    #[default]
    Viewer,
    Support,
    Operator,
    Admin,
}

/// Some apps by name, or null for all of them, later ones included.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Scope)]
pub(crate) struct AppScope(pub Option<BTreeSet<String>>);

/// What a user or an API token may do, and where.
#[derive(Clone, Default, PartialEq, Serialize, ToSchema)]
pub(crate) struct Access {
    pub role: Role,
    pub apps: AppScope,
}

/// A user or an API token, without its secret.
#[derive(Clone, Serialize, ToSchema)]
pub(crate) struct Account {
    pub id: String,
    pub name: String,
    #[serde(flatten)]
    pub access: Access,
    pub author: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

/// A user is found by name, and an API token by id.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    User,
    Token,
}

/// An address that is told of events.
#[derive(Clone)]
pub(crate) struct Webhook {
    pub id: String,
    pub name: String,
    /// Its path is often a secret, so only its origin is ever shown.
    pub url: url::Url,
    /// Signs each delivery, so it cannot be stored hashed.
    pub secret: String,
    pub topics: BTreeSet<Topic>,
    pub apps: AppScope,
    pub author: String,
    pub created_at: Timestamp,
}

/// What a webhook can be told of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Topic {
    RuleChanged,
    GuardFired,
    BreakerOpened,
    RuleRefusing,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Viewer, Self::Support, Self::Operator, Self::Admin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Support => "support",
            Self::Operator => "operator",
            Self::Admin => "admin",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.name() == name)
    }
}

impl AppScope {
    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    pub fn has(&self, app: &str) -> bool {
        self.0.as_ref().is_none_or(|apps| apps.contains(app))
    }

    /// An account whose apps are all gone does not thereby become every limited admin's.
    pub fn covers(&self, other: &Self) -> bool {
        match &other.0 {
            Some(apps) if !apps.is_empty() => apps.iter().all(|app| self.has(app)),
            _ => self.is_all(),
        }
    }
}

impl fmt::Display for AppScope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            None => f.write_str("All apps"),
            Some(apps) if apps.is_empty() => f.write_str("No app"),
            Some(apps) => f.write_str(&Vec::from_iter(apps.iter().map(String::as_str)).join(", ")),
        }
    }
}

impl Access {
    pub const FULL: Self = Self { role: Role::Admin, apps: AppScope(None) };

    /// Whether it may see the digests of secret `per` values, against which guesses can be tested.
    pub fn reads_digests(&self) -> bool {
        self.role >= Role::Operator
    }

    pub fn is_full(&self) -> bool {
        *self == Self::FULL
    }
}

impl Topic {
    pub const ALL: [Self; 4] =
        [Self::RuleChanged, Self::GuardFired, Self::BreakerOpened, Self::RuleRefusing];

    pub fn name(self) -> &'static str {
        match self {
            Self::RuleChanged => "rule_changed",
            Self::GuardFired => "guard_fired",
            Self::BreakerOpened => "breaker_opened",
            Self::RuleRefusing => "rule_refusing",
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::RuleChanged => "A rule changes",
            Self::GuardFired => "A guard ends a canary",
            Self::BreakerOpened => "A breaker opens",
            Self::RuleRefusing => "A rule starts to refuse",
        }
    }
}
