//! The audit trail's entries.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_shared::file::{Labels, spell_labels};
use utoipa::openapi::{Object, RefOr, Schema, Type};

use crate::clock;

/// One change, or one search for a client. It never holds a secret, nor a canary's content.
#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct Event {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// A user's name, `token:NAME`, or the part of Tidegate that acted by itself.
    pub actor: String,
    pub action: AuditAction,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_id: Option<String>,
    /// The name of what was changed.
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub after: Option<Value>,
}

/// Declares each action once, with its name in JSON and the words that precede its subject.
macro_rules! audit_actions {
    ($($variant:ident $name:literal $words:literal,)*) => {
        /// What was done.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub(crate) enum AuditAction {
            $(#[serde(rename = $name)] $variant,)*
        }

        // The derive cannot see names that come through a macro.
        impl utoipa::PartialSchema for AuditAction {
            fn schema() -> RefOr<Schema> {
                Object::builder().schema_type(Type::String).enum_values(Some([$($name),*])).into()
            }
        }

        impl utoipa::ToSchema for AuditAction {
            fn name() -> std::borrow::Cow<'static, str> {
                "Deed".into()
            }
        }

        impl AuditAction {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Goes between the actor and the subject.
            pub fn in_words(self) -> &'static str {
                match self { $(Self::$variant => $words,)* }
            }
        }
    };
}

audit_actions! {
    RuleCreate "rule.create" "added the rule",
    RuleUpdate "rule.update" "edited the rule",
    RulePromote "rule.promote" "promoted the canary of",
    RuleRollback "rule.rollback" "rolled back the rule",
    RuleRestore "rule.restore" "restored the rule",
    RuleUndo "rule.undo" "undid a change to the rule",
    RuleEnable "rule.enable" "enabled the rule",
    RuleDisable "rule.disable" "disabled the rule",
    RuleClear "rule.clear" "cleared settings of the rule",
    RuleDelete "rule.delete" "deleted the rule",
    KeyReset "key.reset" "reset one customer under the rule",
    CanaryStart "canary.start" "pushed a canary of",
    CanaryWithdraw "canary.withdraw" "withdrew a canary of",
    CanaryEnd "canary.end" "ended a canary of",
    CanaryResume "canary.resume" "still runs a canary of",
    BehaviorCreate "behavior.create" "added the behaviour",
    BehaviorUpdate "behavior.update" "edited the behaviour",
    BehaviorDelete "behavior.delete" "deleted the behaviour",
    AppCreate "app.create" "added the app",
    AppSwitch "app.switch" "set the switch of",
    AppApply "app.apply" "applied a rules file to",
    AppUndo "app.undo" "undid a set of changes to",
    AppDelete "app.delete" "removed the app",
    MachineForget "machine.forget" "forgot the machine",
    RefusalsSearch "refusals.search" "searched the refusals of",
    AgentTokenCreate "agent_token.create" "added the agent token",
    AgentTokenDelete "agent_token.delete" "deleted the agent token",
    UserCreate "user.create" "added the user",
    UserUpdate "user.update" "changed the access of the user",
    UserPassword "user.password" "set the password of",
    UserDelete "user.delete" "removed the user",
    TokenCreate "token.create" "added the API token",
    TokenUpdate "token.update" "changed the access of the API token",
    TokenDelete "token.delete" "revoked the API token",
    WebhookCreate "webhook.create" "added the webhook",
    WebhookDelete "webhook.delete" "deleted the webhook",
}

impl Event {
    /// A change made now, outside any app.
    pub fn new(actor: &str, action: AuditAction, subject: &str) -> Self {
        let (at, actor, subject) = (clock::now(), actor.to_owned(), subject.to_owned());
        Self { at, actor, action, app: None, rule_id: None, subject, before: None, after: None }
    }

    pub fn in_app(self, app: &str) -> Self {
        Self { app: Some(app.to_owned()), ..self }
    }

    pub fn between(self, before: Option<Value>, after: Option<Value>) -> Self {
        Self { before, after, ..self }
    }

    /// Before and after. A side that is missing is null.
    pub fn sides(&self) -> [&Value; 2] {
        [&self.before, &self.after].map(|side| side.as_ref().unwrap_or(&Value::Null))
    }

    /// Whether it stands for all the other events of its write.
    pub fn is_summary(&self) -> bool {
        matches!(self.action, AuditAction::AppApply | AuditAction::AppUndo)
    }

    /// Of a summary: how many rules and behaviours were added, changed and removed.
    pub fn counts(&self) -> [usize; 3] {
        ["added", "changed", "removed"].map(|it| self.sides()[1][it].as_u64().unwrap_or(0) as usize)
    }

    /// None if the event holds all that undoing it needs.
    pub fn why_not_undoable(&self) -> Option<&'static str> {
        let never_stored = "A canary's content is never stored, so it cannot be brought back.";
        match (self.action, self.action.name().split('.').next()) {
            (AuditAction::RuleDelete, _) if self.sides()[0]["rule"].is_null() => Some(never_stored),
            (AuditAction::CanaryStart | AuditAction::AppSwitch, _) => None,
            (_, Some("rule" | "behavior")) => None,
            (AuditAction::CanaryWithdraw | AuditAction::CanaryEnd, _) => Some(never_stored),
            (AuditAction::KeyReset, _) => Some("A reset cannot be undone."),
            _ if self.is_summary() => None,
            _ => Some("This event changed no rule, so there is nothing to undo."),
        }
    }

    /// "ana disabled the rule “checkout”".
    pub fn sentence(&self) -> String {
        format!("{} {} “{}”{}", self.actor, self.action.in_words(), self.subject, self.tail())
    }

    /// What follows the subject, so that a change to one machine never reads as one to all.
    pub fn tail(&self) -> String {
        let after = self.sides()[1];
        if let Some(renamed) = after["follows"].as_str() {
            return format!(" to follow the new name of “{renamed}”");
        }
        if let Some(by) = after["by"].as_str() {
            return format!(" by {by}");
        }
        if let (AuditAction::KeyReset, Some(tag)) = (self.action, after["tag"].as_str()) {
            return format!(" (tag {tag})");
        }
        if let Ok(labels) = Labels::deserialize(&after["labels"]) {
            return format!(" where {}", spell_labels(&labels));
        }
        match (after["state"].as_str(), after["only"].as_array().map(Vec::as_slice)) {
            (Some(state), _) => format!(" to {state}"),
            (_, Some([Value::String(machine)])) => format!(" on {machine}"),
            (_, Some(machines)) => format!(" on {} machines", machines.len()),
            _ => String::new(),
        }
    }
}

/// A change, as a chart marks it.
pub(crate) struct ChangeMark {
    pub at: Timestamp,
    /// "ana disabled the rule “checkout”".
    pub sentence: String,
}
