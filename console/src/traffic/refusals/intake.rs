//! Reading an agent's record. None of its sizes or times is believed, and nothing of a canary kept.

use tidegate_shared::protocol::{
    Evidence, FOLD_SECONDS, MAX_RECORD_DIGESTS, Reference, RefusalRecord,
};
use tidegate_shared::rule::{Algorithm, Cost, Limit, MAX_WHOLE};

use crate::model::{
    App, Grounds, HOUR_MS, NewRefusal, REFUSALS_KEPT_MS, Refusal, RefusalGroup, Trait,
};

const MAX_NAME_CHARS: usize = 200;
const MAX_WORD_CHARS: usize = 32;
const MAX_ZONE_BYTES: usize = 64;
const MAX_BROKEN: usize = 4;
/// So that no sum of counts can overflow.
const MAX_COUNT: u64 = 1 << 36;
const MAX_WAIT_MS: u64 = 366 * 86_400_000;

/// Who sent a record, and when.
pub(in crate::traffic) struct Sender<'a> {
    pub app: &'a App,
    pub machine: &'a str,
    /// The console's time when the agent's uptime was 0.
    pub origin_ms: i64,
    pub now_ms: i64,
}

impl Sender<'_> {
    /// None for one that is empty, too old, or that no reference can name.
    pub fn read(&self, sent: RefusalRecord) -> Option<NewRefusal> {
        let Self { app, machine, origin_ms, now_ms } = *self;
        let time = |ms| origin_ms.saturating_add_unsigned(ms).min(now_ms);
        let first_at = time(sent.first_ms);
        if sent.id > Reference::RECORD_MASK
            || sent.count == 0
            || first_at < now_ms - REFUSALS_KEPT_MS
        {
            return None;
        }
        let longest = if sent.is_catch_all { u64::MAX } else { FOLD_SECONDS * 1_000 + 1_000 };
        let last_at = time(sent.last_ms).clamp(first_at, first_at.saturating_add_unsigned(longest));

        let stored = app.rules.get(&sent.rule_id);
        let limits = stored.and_then(|it| it.rule.as_ref()).map_or(&[][..], |rule| &rule.limits);
        let limit = limits.get(sent.limit);
        let per = limit.and_then(Limit::per).or_else(|| limits.iter().find_map(Limit::per));
        let mut grounds = Grounds {
            rule: stored.map(|stored| stored.name.clone()),
            is_canary: sent.is_canary,
            is_catch_all: sent.is_catch_all,
            limit: sent.limit.min(u8::MAX.into()),
            cause: sent.cause,
            fault: sent.fault.as_deref().map(word),
            ..Grounds::default()
        };
        if !sent.is_canary {
            let is_current = stored.map(|stored| &stored.revision) == sent.revision.as_ref();
            let traits = limit.filter(|_| is_current).map(|limit| traits(limit, &sent));
            grounds = Grounds {
                revision: sent.revision.as_deref().map(word),
                kind: sent.kind.as_deref().map(word),
                evidence: bounded(sent.evidence),
                traits: traits.unwrap_or_default(),
                wait_ms: sent.wait_ms.filter(|wait| *wait <= MAX_WAIT_MS),
                sealed: sent.sealed_key.zip(sent.key_check).map(Into::into),
                ..grounds
            };
        }

        let [values, addresses] = [sent.values, sent.addresses]
            .map(|digests| Vec::from_iter(digests.iter().copied().take(MAX_RECORD_DIGESTS)));
        let (app, own_check) = (app.number(), app.key_check());
        let is_findable = sent.key_check.is_none_or(|check| check == own_check);
        let group = RefusalGroup {
            app,
            rule_id: stored.map(|stored| stored.id.clone()).unwrap_or_default(),
            hour: first_at - first_at.rem_euclid(HOUR_MS),
            key_check: if is_findable { own_check.0 as i64 } else { 0 },
        };
        let record = Refusal {
            number: Refusal::number_of(sent.id, app, machine),
            machine: machine.to_owned(),
            rule_id: name(&sent.rule_id),
            first_at,
            last_at,
            count: sent.count.min(MAX_COUNT) as i64,
            grounds,
        };
        let ignores_case = per.is_some_and(|per| per.ignore_case);
        Some(NewRefusal { record, group, weight: 0, ignores_case, values, addresses })
    }
}

fn traits(limit: &Limit, sent: &RefusalRecord) -> Vec<Trait> {
    let rate = limit.rate();
    let statuses = rate.map_or(&[][..], |rate| &rate.count_statuses);
    let ban_ms = rate.map_or(0, |rate| rate.ban_ms);
    let all = [
        (Trait::Common, limit.per().is_none()),
        (Trait::Local, !limit.is_shared()),
        (Trait::Bucket, rate.is_some_and(|rate| rate.algorithm == Algorithm::TokenBucket)),
        (Trait::Costs, rate.is_some_and(|rate| rate.cost != Cost::Fixed(1))),
        (Trait::Statuses, !statuses.is_empty()),
        (Trait::Failures, statuses.iter().min().is_some_and(|least| *least >= 400)),
        (Trait::Bans, ban_ms > 0 && sent.wait_ms >= Some(ban_ms.saturating_sub(1_000))),
        (Trait::Watch, limit.watch().is_some()),
    ];
    all.into_iter().filter_map(|(it, holds)| holds.then_some(it)).collect()
}

fn bounded(evidence: Evidence) -> Evidence {
    let figure = |figure: Option<f64>| figure.filter(|it| (0.0..=MAX_WHOLE as f64).contains(it));
    Evidence {
        measured: figure(evidence.measured),
        threshold: figure(evidence.threshold),
        calendar: evidence.calendar.as_deref().map(word),
        field: evidence.field.as_deref().map(word),
        time_zone: evidence
            .time_zone
            .filter(|zone| zone.len() <= MAX_ZONE_BYTES)
            .as_deref()
            .map(name),
        broken: evidence.broken.iter().take(MAX_BROKEN).map(|it| name(it)).collect(),
        ..evidence
    }
}

fn word(text: &str) -> String {
    text.chars()
        .filter(|it| it.is_ascii_alphanumeric() || *it == '_')
        .take(MAX_WORD_CHARS)
        .collect()
}

fn name(text: &str) -> String {
    text.chars().filter(|it| !it.is_control()).take(MAX_NAME_CHARS).collect()
}
