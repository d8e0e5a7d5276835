//! The editor's estimate of what a rate limit would have refused. It saves nothing.

use axum::Json;
use axum::body::Bytes;
use serde::Serialize;
use tidegate_shared::rule::{Limit, Rate, Scope, with_commas};

use crate::apps::queries::{self, Bias, Estimate, Victims};
use crate::web::pages::layout::{Failure, count, figure, percent, share};
use crate::web::pages::rule_form::{Catalog, Form, FormInput};
use crate::web::pages::session::PageRequest;
use crate::web::pages::traffic::charts::limits::{average, average_note};
use crate::web::pages::traffic::charts::{Board, Chart, Line, Shape};

/// The narrowest chart, in seconds.
const SHORTEST: f64 = 30.0;

/// With no verdict, the form has no rate or adaptive limit, and the preview hides.
#[derive(Default, Serialize)]
pub struct Preview {
    verdict: String,
    /// Whose calls those would have been.
    who: String,
    /// Whether some of them are not a flood's.
    harms: bool,
    detail: String,
    caveats: Vec<&'static str>,
    board: Option<Board>,
}

/// The body is the editor's form, and `previewed`: the limit that was last typed in.
pub async fn estimate(request: PageRequest, body: Bytes) -> Result<Json<Preview>, Failure> {
    let hub = request.hub()?;
    let mut input = FormInput::parse(&body).ok_or_else(Failure::unreadable_form)?;
    let (wanted, rows) = (input.take("previewed"), input.rows("limits"));
    let is = |row: &str, kind| input.get(&format!("{row}kind")) == kind;
    let limits = rows.iter().enumerate().filter(|(_, row)| is(row, "rate") || is(row, "adaptive"));
    let Some((index, row)) = limits.min_by_key(|(_, row)| (**row != wanted, !is(row, "rate")))
    else {
        return Ok(Json(Preview::default()));
    };
    if is(row, "adaptive") {
        return Ok(Json(Preview::says(
            "No estimate for an adaptive limit",
            "An adaptive limit learns by holding calls back and watching their latency, so neither \
             past traffic nor a monitor can show what it would refuse. Try it as a canary.",
        )));
    }
    // The traffic helps to choose a number, so it is drawn before there is one.
    let field = format!("{row}threshold");
    let has_threshold = !input.get(&field).trim().is_empty();
    if !has_threshold {
        input.set(field, "1000000");
    }
    let Ok(rule) = Form::for_rule(input, "", Catalog::default()).nameless_rule() else {
        return Ok(Json(Preview::says("No preview yet", "It needs a valid target and limit.")));
    };
    let Some(rate) = rule.limits.get(index).and_then(Limit::rate).cloned() else {
        return Ok(Json(Preview::default()));
    };
    Ok(Json(match queries::estimate(&hub, &rule, &rate) {
        Some(estimate) => Preview::of(&estimate, has_threshold.then_some(&rate), rate.scope),
        None => Preview::says(
            "No data for this target",
            "It was not among any machine's busiest in the last 5 minutes. Try the rule as a \
             monitor to count its calls exactly.",
        ),
    }))
}

impl Preview {
    fn says(verdict: &str, detail: &str) -> Self {
        Self { verdict: verdict.to_owned(), detail: detail.to_owned(), ..Self::default() }
    }

    fn of(estimate: &Estimate, rate: Option<&Rate>, scope: Scope) -> Self {
        let caveats = if rate.is_some() { &estimate.caveats[..] } else { &[] };
        let is_biased = |bias| caveats.iter().any(|doubt| doubt.bias == bias);
        let share = share(estimate.refused, estimate.calls);
        let verdict = match (is_biased(Bias::Fewer), is_biased(Bias::More)) {
            _ if rate.is_none() => "Type a number to see what it would have refused".to_owned(),
            _ if is_biased(Bias::Unknown) => "No estimate for this limit".to_owned(),
            (_, false) if estimate.refused == 0 => "Would have refused nothing".to_owned(),
            (false, false) => format!("Would have refused about {share}"),
            (true, false) => format!("Would have refused at most {share}"),
            (false, true) => format!("Would have refused at least {share}"),
            (true, true) => format!("A rough guess: {share} refused"),
        };
        let (machines, seconds) =
            (count(estimate.machines, "machine"), count(estimate.seconds, "second"));
        let is_judged = rate.is_some() && !is_biased(Bias::Unknown) && estimate.refused > 0;
        Self {
            verdict,
            who: if is_judged { who(&estimate.victims) } else { String::new() },
            harms: is_judged
                && matches!(estimate.victims, Victims::Flood { others_per_second, .. } if others_per_second > 0.0),
            detail: if estimate.is_only_the_target {
                let calls = with_commas(estimate.calls);
                format!("The target had {calls} calls on {machines} in the last {seconds}.")
            } else {
                format!(
                    "Agents do not count the target's calls apart. This goes by all calls to its \
                     routes or methods, on {machines} in the last {seconds}."
                )
            },
            caveats: caveats.iter().map(|doubt| doubt.why).collect(),
            board: Some(board(estimate, rate, scope)),
        }
    }
}

fn who(victims: &Victims) -> String {
    match *victims {
        Victims::Unknown => String::new(),
        Victims::Flood {
            kind,
            of_flood,
            of_others,
            others_per_second,
            other_sources,
            has_unlisted,
        } => {
            let flood = format!("That is {} of the flood", percent(of_flood * 100.0));
            let from = match other_sources {
                _ if others_per_second == 0.0 => {
                    let among = if has_unlisted { " among the busiest" } else { "" };
                    return format!("{flood}, and no other {}{among}.", kind.noun());
                }
                0 => String::new(),
                sources => format!(", from at least {}", count(sources, kind.noun())),
            };
            let (share, rate) = (percent(of_others * 100.0), figure(others_per_second));
            format!("{flood}, but also {share} of everyone else's calls ({rate} a second{from}).")
        }
        Victims::Sources { kind, ref main, others } => match (main, others) {
            (Some(main), 0) => format!("They come from {main}."),
            (Some(main), _) => {
                let others = count(others, &format!("other {}", kind.noun()));
                format!("Most come from {main}, and the rest from at least {others}.")
            }
            (None, _) => format!("They come from at least {}.", count(others, kind.noun())),
        },
    }
}

fn board(estimate: &Estimate, rate: Option<&Rate>, scope: Scope) -> Board {
    let times = Vec::from_iter((estimate.from..).take(estimate.total.len()).map(|at| at as f64));
    let (title, label, calls) = match scope {
        Scope::Machine => ("Calls a second, on one machine", "Busiest machine", &estimate.busiest),
        Scope::Cluster => ("Calls a second, on all machines", "All machines", &estimate.total),
    };
    let calls = calls.iter().map(|calls| Some((*calls)? as f64));
    let mut lines = vec![Line::new(label, "accent", Shape::Area, calls)];
    if estimate.machines > 1 && scope == Scope::Machine {
        let mean =
            estimate.total.iter().map(|calls| Some((*calls)? as f64 / estimate.machines as f64));
        lines.push(Line::new("Average machine", "muted", Shape::Line, mean));
    }
    let mut note = String::new();
    if let Some((rate, limit)) = rate.and_then(|rate| Some((rate, average(rate)?))) {
        let label = if rate.per.is_some() { "Limit for each key" } else { "Your limit" };
        lines.push(Line::new(label, "bad", Shape::Limit, times.iter().map(|_| Some(limit))));
        note.extend(average_note(rate));
    } else {
        note.extend(rate.filter(|rate| rate.calendar.is_some()).and_then(average_note));
    }
    let to = times.last().copied().unwrap_or_default();
    let charts = vec![Chart { id: "estimate", title, unit: "/s", note, empty: "", lines }];
    Board { from: (estimate.from as f64).min(to - SHORTEST), to, times, charts, ..Board::default() }
}
