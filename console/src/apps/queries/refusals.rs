//! Why calls were refused.

mod question;
mod values;
mod view;
mod wording;

use serde::Serialize;
use utoipa::ToSchema;

pub(crate) use self::question::{Question, RefusalSearch};
pub(crate) use self::view::{DroppedRecords, RefusalView};
use crate::apps::history::TrafficHistory;
use crate::clock;
use crate::database::history::{Candidate, HistoryFile, RefusalFilter};
use crate::fleet::Hub;
use crate::model::error::{Error, Result};
use crate::model::{App, REFUSALS_KEPT_MS};

const RULES_WITH_DROPS: u32 = 10;
const UNKNOWN_REFERENCE: &str = "No record has this reference. Check that it was copied exactly, \
    and that it is from this app. Records are kept for 7 days, and a machine that is offline sends \
    its own when it returns.";
const BEHIND: &str = "The latest records may be missing: the console is busy saving a flood of \
    them, or cannot write its history file.";

/// The answer to a search.
#[derive(Default, Serialize, ToSchema)]
pub(crate) struct FoundRefusals {
    /// Newest first.
    pub refusals: Vec<RefusalView>,
    /// The `before` of the next page, or null on the last.
    #[schema(required)]
    pub next: Option<String>,
    /// Where the search may miss records that a flood pushed out, for up to 10 rules.
    pub dropped: Vec<DroppedRecords>,
    /// Any other reason why the answer may lack what was sought.
    pub notes: Vec<String>,
}

pub(crate) async fn refusals(
    history: &TrafficHistory,
    hub: &Hub,
    question: &Question,
) -> Result<FoundRefusals> {
    let Question { reference, value, ip, rule_id, from, to, before, limit } = question;
    let (app, now) = (hub.app(), clock::now().as_millisecond());
    let oldest = now - REFUSALS_KEPT_MS;
    let filter = RefusalFilter {
        app: app.number(),
        record: reference.map(|reference| reference.record()),
        value: value.as_deref().map_or(Ok(Vec::new()), |text| candidates(hub, &app, text))?,
        address: ip.map(|ip| app.key.address(ip)),
        rule_id: rule_id.clone(),
        from: from.unwrap_or(oldest).max(oldest),
        to: to.unwrap_or(i64::MAX),
        before: *before,
    };
    let read = async |file: &mut HistoryFile| {
        let unfindable = match question.by() {
            Some(_) => file.last_under_another_key(&filter, app.key_check()).await?,
            None => None,
        };
        let lacks = file.lacks(&filter, RULES_WITH_DROPS).await?;
        Ok((file.refusals(&filter, limit + 1).await?, lacks, unfindable))
    };
    let ((mut records, mut lacks, unfindable), is_whole) = history.read_refusals(hub, read).await?;

    let mut found = FoundRefusals::default();
    found.notes.extend((!is_whole).then(|| BEHIND.to_owned()));
    if records.len() > *limit {
        records.truncate(*limit);
        found.next = records.last().map(|last| format!("{}-{}", last.first_at, last.number));
    }
    if records.is_empty() {
        let rule = rule_id.as_ref().and_then(|id| app.rules.get(id)?.rule.as_ref());
        if let Some(why) = value.as_ref().zip(rule).and_then(|(it, rule)| values::misfit(it, rule))
        {
            return Err(Error::invalid("value", why));
        }
        found.notes.extend(why_nothing(question, &app, now).map(str::to_owned));
    } else if reference.is_some() {
        lacks.clear();
    }
    found.notes.extend(unfindable.map(|until| {
        format!(
            "The console's key file has changed. Records from before that, up to {}, cannot be \
             found by value or address. Search for them by reference, rule or time.",
            wording::moment(until)
        )
    }));
    found.dropped.extend(lacks.into_iter().map(|(id, lack)| DroppedRecords::new(id, lack, &app)));
    found
        .refusals
        .extend(records.into_iter().map(|it| RefusalView::new(it, &app, *reference, now)));
    Ok(found)
}

fn candidates(hub: &Hub, app: &App, text: &str) -> Result<Vec<Candidate>> {
    let tried = app.rules.values().filter(|it| it.open_canaries().next().is_some());
    let contents = |id: &str| hub.read(|live| live.canary_contents_of(id));
    let canaries = Vec::from_iter(tried.map(|it| (it.id.as_str(), contents(&it.id))));
    let stored = app.rules.values().filter_map(|it| Some((it.id.as_str(), it.rule.as_ref()?)));
    let rules =
        stored.chain(canaries.iter().flat_map(|(id, all)| all.iter().map(|rule| (*id, rule))));
    let candidates = Some(values::candidates(text, &app.key, rules)).filter(|it| !it.is_empty());
    candidates.ok_or_else(|| Error::invalid("value", "is blank or a hash; give the value itself"))
}

fn why_nothing(question: &Question, app: &App, now: i64) -> Option<&'static str> {
    let Question { reference, rule_id, from, to, .. } = question;
    let is_narrowed = question.by().is_some() || rule_id.is_some() || from.or(*to).is_some();
    if to.is_some_and(|to| to < now - REFUSALS_KEPT_MS) {
        Some("Records are kept for 7 days, and that time is longer ago.")
    } else if from.is_some_and(|from| from > now) {
        Some("That time is yet to come. Check its time zone.")
    } else if reference.is_some() && is_narrowed {
        Some("No record has this reference and fits the rest. Search by the reference alone.")
    } else if reference.is_some() {
        Some(UNKNOWN_REFERENCE)
    } else {
        let is_unknown = rule_id.as_ref().is_some_and(|id| !app.rules.contains_key(id));
        is_unknown.then_some("The app has no rule with this id.")
    }
}
