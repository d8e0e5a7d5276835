//! A record in words: for the customer, with nothing of the fleet in it, and for the staff.

use jiff::Timestamp;
use tidegate_shared::call::Fault;
use tidegate_shared::protocol::{Cause, Evidence};
use tidegate_shared::rule::{duration_in_words, fields::Zone, with_commas};

use crate::model::{Grounds, Refusal, Trait};

pub(super) fn time(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms).unwrap_or_default()
}

/// "14:03:07 UTC on 2 January 2027".
pub(super) fn moment(ms: i64) -> String {
    time(ms).strftime("%T UTC on %-d %B %Y").to_string()
}

/// "at …", or "between … and …".
pub(super) fn span(from: i64, until: i64) -> String {
    let same = |unit: i64| from / unit == until / unit;
    match (same(1_000), same(86_400_000)) {
        (true, _) => format!("at {}", moment(from)),
        (_, true) => format!("between {} and {}", time(from).strftime("%T"), moment(until)),
        _ => format!("between {} and {}", moment(from), moment(until)),
    }
}

/// When the client was told that it could try again, rounded up to a second.
pub(super) fn retry_at(Refusal { first_at, grounds, .. }: &Refusal) -> Option<i64> {
    let at = first_at + grounds.wait_ms? as i64;
    // Two clocks went into it, so it can miss a calendar's boundary by a little.
    let minute = (at + 30_000) / 60_000 * 60_000;
    let is_boundary = grounds.evidence.calendar.is_some() && at.abs_diff(minute) <= 2_000;
    Some(if is_boundary { minute } else { (at + 999) / 1_000 * 1_000 })
}

/// `own_at` is the time of the one refusal that a reference names.
pub(super) fn for_customer(record: &Refusal, own_at: Option<i64>, now_ms: i64) -> String {
    let Refusal { first_at, last_at, count, grounds, .. } = record;
    let (all, why) = (span(*first_at, *last_at), reason(grounds));
    // It gives no count, which is one machine's and can be of other customers' calls too.
    let mut text = match own_at {
        Some(at) => format!("Your request at {} was refused because {why}.", moment(at)),
        None if *count == 1 => format!("A request was refused {all} because {why}."),
        None => format!("Some requests were refused {all} because {why}."),
    };
    if let Some(fault) = fault(grounds) {
        text += &format!(" {}", fault.message());
    }
    // The wait is the first refusal's, and says nothing of a later one that came after it.
    let never_helps =
        matches!(grounds.cause, Cause::OverCapacity | Cause::MissingKey | Cause::Fault);
    if let Some(at) = retry_at(record).filter(|at| at > last_at && !never_helps) {
        let can = if at > now_ms { "can" } else { "could" };
        let there = zone(&grounds.evidence).map(|zone| {
            let local = zone.rules().to_datetime(time(at));
            format!(" ({}, {} time)", local.strftime("%R on %-d %B"), place(zone))
        });
        text += &format!(" You {can} try again from {}{}.", moment(at), there.unwrap_or_default());
    }
    text
}

/// A calendar's, unless it is UTC.
fn zone(evidence: &Evidence) -> Option<Zone> {
    Zone::named(evidence.time_zone.as_deref()?).filter(|zone| *zone != Zone::UTC)
}

/// "New York".
fn place(zone: Zone) -> String {
    match zone.name().rsplit_once('/') {
        // Such a name has its offset's sign reversed.
        Some(("Etc", _)) => format!("UTC{}", zone.rules().to_offset(time(0))),
        Some((_, city)) => city.replace('_', " "),
        None => zone.name().to_owned(),
    }
}

fn fault(grounds: &Grounds) -> Option<Fault> {
    Fault::ALL.into_iter().find(|fault| Some(fault.code()) == grounds.fault.as_deref())
}

/// What follows "because".
fn reason(grounds: &Grounds) -> String {
    let Grounds { cause, evidence, traits, .. } = grounds;
    let limit = limit(grounds);
    let plain = match cause {
        Cause::Count | Cause::OverCapacity | Cause::Ban if traits.contains(&Trait::Watch) => {
            "the service was giving way to other traffic"
        }
        Cause::Count if traits.contains(&Trait::Bans) => {
            return format!("{}, which led to a temporary block", spent(grounds, &limit));
        }
        Cause::Count => return spent(grounds, &limit),
        Cause::OverCapacity => match (evidence.threshold, evidence.cost) {
            (Some(0.0), _) => "no such requests were allowed at the time",
            (Some(_), Some(cost)) => {
                let cost = with_commas(cost);
                return format!(
                    "a request of {cost} units is more than {limit} ever allows at once"
                );
            }
            _ => "a limit did not allow such a request",
        },
        Cause::Ban => {
            return format!(
                "an earlier request had gone over {limit}, which led to a temporary block"
            );
        }
        Cause::PlacesHeld => {
            return format!("requests still in progress held all that was left of {limit}");
        }
        Cause::QueueFull => {
            return format!("the wait for a turn under {limit} would have been too long");
        }
        Cause::CouldNotWait => {
            return format!("it was not possible to wait for a turn under {limit}");
        }
        Cause::Reading | Cause::Shed => "the service was protecting itself from overload",
        Cause::BreakerOpen => "the service had paused such requests after errors or slow answers",
        Cause::BreakerRecovering => "the service was recovering, and accepted only some requests",
        Cause::Pause => "the service had asked for a pause",
        Cause::Dependency => "something that the service depends on was unavailable",
        Cause::KeeperUnreachable | Cause::FallbackShare | Cause::TableFull => {
            "a problem on our side kept us from confirming what was left of the allowance"
        }
        Cause::HeldElsewhere => return format!("what was left of {limit} was briefly unavailable"),
        Cause::MissingKey => "a value that identifies the client, such as an API key, was missing",
        Cause::Fault => "of a problem with what was sent",
        Cause::Other => "of a limit on the service",
    };
    plain.to_owned()
}

fn spent(Grounds { evidence, traits, kind, .. }: &Grounds, limit: &str) -> String {
    let Evidence { measured, threshold, capacity, cost, .. } = evidence;
    if traits.contains(&Trait::Bucket) {
        return format!("requests had come faster than {limit} allows");
    }
    if let Some(most) = capacity.map(with_commas) {
        return format!(
            "{limit} allowed only {most} at that moment, and too little of that was left"
        );
    }
    let state = if kind.as_deref() == Some("concurrency") { "in progress" } else { "used" };
    let count = measured
        .zip(*threshold)
        .map(|(used, most)| format!(" ({} of {} {state})", figure(used), figure(most)));
    let is_short = measured.zip(*threshold).is_some_and(|(used, most)| used < most);
    let count = count.unwrap_or_default();
    match cost.filter(|_| is_short) {
        Some(cost) => {
            format!("{} units were needed, and less was left of {limit}{count}", with_commas(cost))
        }
        None if is_short => format!("{limit} had no room at that moment{count}"),
        None => format!("{limit} had been reached{count}"),
    }
}

/// "the limit of 100 requests per minute", with as much as is known.
fn limit(Grounds { evidence, traits, kind, .. }: &Grounds) -> String {
    let (has, Some(threshold)) = (|it| traits.contains(&it), evidence.threshold) else {
        return "a usage limit".to_owned();
    };
    let thing = match has(Trait::Costs) || evidence.cost.is_some() {
        true => "unit",
        false if has(Trait::Failures) => "failed request",
        false if has(Trait::Statuses) => "counted request",
        false => "request",
    };
    let pace = match (&evidence.calendar, evidence.period_ms) {
        _ if kind.as_deref() == Some("concurrency") => " at once".to_owned(),
        (Some(unit), _) => match zone(evidence) {
            Some(zone) => format!(" per calendar {unit} ({} time)", place(zone)),
            None => format!(" per calendar {unit}"),
        },
        (_, Some(ms)) => format!(" per {}", duration_in_words(ms).trim_start_matches("1 ")),
        _ => String::new(),
    };
    let whose = if has(Trait::Common) { "the shared limit" } else { "the limit" };
    let plural = if threshold == 1.0 { "" } else { "s" };
    let scope = if has(Trait::Local) { " on each server" } else { "" };
    format!("{whose} of {} {thing}{plural}{pace}{scope}", figure(threshold))
}

/// The cause in the manual's words, with the figures.
pub(super) fn for_staff(Grounds { cause, evidence, kind, .. }: &Grounds) -> String {
    let mut text = match cause {
        Cause::Count => "No room left",
        Cause::OverCapacity => "Costs more than the budget ever holds",
        Cause::Ban => "Banned",
        Cause::PlacesHeld => "Calls in flight held the last places",
        Cause::QueueFull => "The queue was too long",
        Cause::CouldNotWait => "Could not wait for its turn",
        Cause::Reading => "Shedding for a reading",
        Cause::BreakerOpen => "The breaker was open",
        Cause::BreakerRecovering => "The breaker was recovering",
        Cause::Pause => "The service asked for a pause",
        Cause::Dependency => "A dependency was broken",
        Cause::Shed => "Shed by the adaptive limit",
        Cause::KeeperUnreachable => "Strict, and the keeper did not answer",
        Cause::FallbackShare => "The keeper was lost or late, and the machine's share was spent",
        Cause::HeldElsewhere => "Other machines had leased the rest",
        Cause::TableFull => "Strict, with no room for another key",
        Cause::MissingKey => "The call lacked the key",
        Cause::Fault => "The call could not be read",
        Cause::Other => "A cause that this console does not know",
    }
    .to_owned();
    let unit = match kind.as_deref() {
        Some("heap") => " MiB",
        Some("cpu" | "storage") => "%",
        _ if evidence.field.as_ref().is_some_and(|field| field.ends_with("percent")) => "%",
        _ => "",
    };
    let whose = if evidence.is_override { "an override" } else { "a threshold" };
    let measured = match cause {
        Cause::OverCapacity => evidence.cost.map(|cost| cost as f64),
        _ => evidence.measured,
    };
    match [measured, evidence.threshold].map(|it| it.map(|it| figure(it) + unit)) {
        [Some(measured), Some(most)] => text += &format!(": {measured} against {whose} of {most}"),
        [None, Some(most)] => text += &format!(", with {whose} of {most}"),
        [Some(measured), None] => text += &format!(": {measured}"),
        [None, None] => {}
    }
    text.extend(evidence.field.as_ref().map(|field| format!(" ({field})")));
    text.extend(evidence.capacity.map(|most| format!(" and a capacity of {}", with_commas(most))));
    if !evidence.broken.is_empty() {
        text += &format!(": {}", evidence.broken.join(", "));
    }
    text
}

fn figure(number: f64) -> String {
    let tenths = (number * 10.0).round() as u64;
    match tenths % 10 {
        0 => with_commas(tenths / 10),
        rest => format!("{}.{rest}", with_commas(tenths / 10)),
    }
}

#[cfg(test)]
mod tests;
