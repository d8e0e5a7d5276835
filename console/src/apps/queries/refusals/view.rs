//! Records of refusals, and what is missing of them, as pages and the API show them.

use jiff::Timestamp;
use serde::Serialize;
use tidegate_shared::digest::KeyDigest;
use tidegate_shared::protocol::{Cause, Reference};
use tidegate_shared::rule::with_commas;
use utoipa::ToSchema;

use super::wording::{self, time};
use crate::model::{App, Lack, Refusal};

/// The refusals of one key, by one limit and for one cause, on one machine, within four minutes.
#[derive(Serialize, ToSchema)]
#[schema(as = Refusal)]
pub(crate) struct RefusalView {
    /// Tells it from other records. It is not a reference.
    pub id: String,
    /// For a rule from `--fallback-rules`, its name.
    pub rule_id: String,
    /// The rule's name now or, if it has been deleted, then. Null if the console never knew it.
    #[schema(required)]
    pub rule: Option<String>,
    /// Null for a canary, and for a rule from `--fallback-rules`.
    #[schema(required)]
    pub revision: Option<String>,
    /// If so, it has nothing of the limit's content: no kind, figures or wait.
    pub canary: bool,
    /// The limit's position among the rule's limits, from 0.
    pub limit: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// A word such as `count`, `ban` or `breaker_open`.
    #[schema(value_type = String)]
    pub cause: Cause,
    /// What was wrong with the call, as the check API names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// The count or reading at the first refusal.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>)]
    pub measured: Option<serde_json::Number>,
    /// The one in force for this key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>)]
    pub threshold: Option<serde_json::Number>,
    pub machine: String,
    /// How many refusals it holds.
    pub count: u64,
    /// Whether it holds many keys' refusals, which an agent had no room to tell apart.
    pub catch_all: bool,
    /// The first refusal.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last_at: Timestamp,
    /// When the first was told to try again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub retry_at: Option<Timestamp>,
    /// Can be sent to the customer.
    pub sentence: String,
    /// The cause and its figures, for the staff.
    pub detail: String,
    #[serde(skip)]
    pub rule_exists: bool,
    /// The key of the cluster budget that refused, before any reset.
    #[serde(skip)]
    pub budget: Option<KeyDigest>,
}

/// What is missing of one rule's records.
#[derive(Serialize, ToSchema)]
pub(crate) struct DroppedRecords {
    /// Null for rules that the console did not have.
    #[schema(required)]
    pub rule_id: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub to: Timestamp,
    /// About how many records the console had no room for.
    pub records: u64,
    /// How many refusals agents counted in catch-alls.
    pub merged_refusals: u64,
    pub sentence: String,
}

impl RefusalView {
    /// `reference` is the one that found it.
    pub(super) fn new(
        mut record: Refusal,
        app: &App,
        reference: Option<Reference>,
        now: i64,
    ) -> Self {
        let second = reference.and_then(Reference::second);
        let own_at = second.map(|second| record.first_at + i64::from(second) * 1_000);
        let sealed = record.grounds.sealed.filter(|[_, check]| *check == app.key_check());
        let budget = sealed.map(|[sealed, _]| app.key.seal(sealed, record.id()));
        let (retry_at, detail) = (wording::retry_at(&record), wording::for_staff(&record.grounds));
        let reset = budget.and_then(|budget| app.resets.get(&record.rule_id, budget));
        let reset_at =
            reset.map(|it| it.made_at.as_millisecond()).filter(|at| *at > record.last_at);
        // The wait that the customer was told no longer holds.
        record.grounds.wait_ms.take_if(|_| reset_at.is_some());
        let mut sentence = wording::for_customer(&record, own_at, now);
        sentence
            .extend(reset_at.map(|at| format!(" We reset your usage at {}.", wording::moment(at))));
        let Refusal { number, machine, rule_id, first_at, last_at, count, grounds } = record;
        let stored = app.rules.get(&rule_id);
        Self {
            id: format!("{number:x}"),
            rule: stored.map(|stored| stored.name.clone()).or(grounds.rule),
            rule_exists: stored.is_some(),
            rule_id,
            revision: grounds.revision,
            canary: grounds.is_canary,
            limit: grounds.limit,
            kind: grounds.kind,
            cause: grounds.cause,
            fault: grounds.fault,
            measured: grounds.evidence.measured.and_then(json_number),
            threshold: grounds.evidence.threshold.and_then(json_number),
            machine,
            count: count as u64,
            catch_all: grounds.is_catch_all,
            at: time(first_at),
            last_at: time(last_at),
            retry_at: retry_at.map(time),
            sentence,
            detail,
            budget,
        }
    }
}

/// A whole number is written as one, as it is in a rule.
fn json_number(figure: f64) -> Option<serde_json::Number> {
    match figure.fract() == 0.0 {
        true => Some((figure as u64).into()),
        false => serde_json::Number::from_f64(figure),
    }
}

impl DroppedRecords {
    pub(super) fn new(rule_id: String, lack: Lack, app: &App) -> Self {
        let rule = match app.rules.get(&rule_id) {
            Some(stored) => format!("“{}”", stored.name),
            None if rule_id.is_empty() => "other rules".to_owned(),
            None => "a deleted rule".to_owned(),
        };
        let (records, merged_refusals) = (lack.dropped as u64, lack.merged as u64);
        let span = wording::span(lack.from, lack.until);
        let mut sentence = format!("Some records of {rule} were dropped {span}.");
        if records > 0 {
            sentence += &format!(" The console had no room for about {}.", with_commas(records));
        }
        if merged_refusals > 0 {
            sentence += &format!(
                " Agents could not record {} of its refusals by client: those are found by \
                 reference, but not by value or address.",
                with_commas(merged_refusals)
            );
        }
        Self {
            rule_id: Some(rule_id).filter(|id| !id.is_empty()),
            from: time(lack.from),
            to: time(lack.until),
            records,
            merged_refusals,
            sentence,
        }
    }
}
