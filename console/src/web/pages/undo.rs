//! Undoing a change in an app's history, after a dry run that says what that will do.

use tidegate_shared::rule::{Rule, with_commas};

use super::audit::action_in_words;
use super::confirm::{Clash, Confirm, Confirmed, Dependent, Dependents};
use super::layout::{Flash, Page, Tab, count, is_past, names};
use super::machines::states;
use super::rule_form::Difference;
use super::rules::clash::settings_in_words;
use super::session::PageRequest;
use crate::apps::commands::{self, Obstacle, RuleStep, Sides, Undoing, Verb, verb_of};
use crate::apps::queries;
use crate::model::error::{Error, Result};
use crate::model::{Actor, StoredRule};

const HEADINGS: [&str; 2] = ["Now", "Afterwards"];
/// Of one list. A file can change thousands of rules.
const MAX_LISTED: usize = 200;

pub async fn ask(request: PageRequest) -> Page {
    question(&request, None).await
}

pub async fn act(request: PageRequest, Confirmed { version, .. }: Confirmed) -> Page {
    let outcome = run(&request, request.having_seen(&version)).await;
    if let Err(Error::Changed(_)) = outcome {
        return question(&request, Some(Clash::in_question("changed what this would undo"))).await;
    }
    let flash = outcome.map(|undone| {
        Flash::delivered(format!("Undone: {}.", undone.event.sentence()), undone.delivery)
    });
    request.conclude(&Tab::History.url(&request.app), flash)
}

async fn run(request: &PageRequest, actor: Actor<'_>) -> Result<Undoing> {
    commands::undo(&request.hub()?, &request.console.database, actor, &request.id).await
}

async fn question(request: &PageRequest, clash: Option<Clash>) -> Page {
    let (frame, back) = (request.frame(Tab::History), Tab::History.url(&request.app));
    let page = Confirm { frame, clash, back, question: "Undo?".to_owned(), ..Confirm::default() };
    let undoing = match run(request, request.dry_run()).await {
        Ok(undoing) => undoing,
        refused => return page.show(refused),
    };
    let page = Confirm { question: format!("Undo: {}?", undoing.event.sentence()), ..page };
    if let Some(refusal) = undoing.refusal() {
        let obstacle = match undoing.obstacles.len() {
            0 => refusal,
            _ => "Later changes stand in the way, so nothing can be undone yet.".to_owned(),
        };
        let dependents = vec![obstacles(&request.app, &undoing.obstacles)];
        return Confirm { obstacle: Some(obstacle), dependents, ..page }.show(Ok(()));
    }
    let mut machines = queries::machines(&request.hub()?);
    if let [step] = &undoing.rules[..]
        && only_ends_canaries(step)
    {
        machines.retain(|machine| step.canary_ended_on.contains(&machine.name));
    }
    let page = Confirm {
        warning: expiry(&undoing.rules),
        dependents: side_effects(&undoing.rules),
        machines: states(&machines),
        version: undoing.version.clone(),
        button: "Undo".to_owned(),
        is_destructive: undoing.counts()[2] > 0,
        ..page
    };
    describe(&undoing, page).show(Ok(()))
}

fn describe(undoing: &Undoing, mut page: Confirm) -> Confirm {
    let consequence = match (&undoing.rules[..], &undoing.behaviors[..], undoing.switch) {
        (_, _, Some([now, then])) => {
            let [now, then] = [now, then].map(|it| serde_json::json!(it));
            let [now, then] = [&now, &then].map(|it| it.as_str().unwrap_or_default());
            format!("The switch goes back from {now} to {then}.")
        }
        ([step], [], _) if only_ends_canaries(step) => {
            "The stored rule does not change.".to_owned()
        }
        ([step], [], _) => {
            page.sentence = content(&step.sides).map(|rule| rule.sentence());
            page.difference = difference(&step.sides);
            match &step.sides {
                [_, None] => "The rule is deleted, and no machine enforces it any more.".to_owned(),
                [None, Some(it)] => format!("The rule returns {}", settings_in_words(&it.settings)),
                [Some(now), Some(it)] if now.settings == it.settings => {
                    format!("The rule stays {}", settings_in_words(&it.settings))
                }
                [_, Some(it)] => format!("The rule will be {}", settings_in_words(&it.settings)),
            }
        }
        ([], [(_, sides)], _) => {
            let answers = sides.each_ref().map(|it| it.as_deref().map(action_in_words));
            let answers = answers.map(Option::unwrap_or_default);
            page.difference = Some(Difference::none(HEADINGS).with("Answer", answers));
            match verb_of(sides) {
                Verb::Add => "The behaviour returns.",
                Verb::Remove => "The behaviour is deleted. No rule uses it.",
                _ => "Every rule that uses the behaviour answers as it did before.",
            }
            .to_owned()
        }
        _ => {
            page.dependents.splice(..0, lists(undoing));
            let changes = count(undoing.counts().iter().sum(), "change");
            format!("It makes {changes} at once, or none.")
        }
    };
    Confirm { consequence, ..page }
}

fn only_ends_canaries(step: &RuleStep) -> bool {
    let [Some(now), Some(then)] = &step.sides else { return false };
    (&now.revision, &now.settings) == (&then.revision, &then.settings)
}

/// What the rule will say or, if it goes, what it says now.
fn content([now, then]: &Sides<StoredRule>) -> Option<&Rule> {
    then.as_ref().or(now.as_ref())?.rule.as_ref()
}

fn difference(sides: &Sides<StoredRule>) -> Option<Difference> {
    let [now, then] = [sides[0].as_ref()?, sides[1].as_ref()?];
    let difference = Difference::between(now.rule.as_ref()?, then.rule.as_ref()?, HEADINGS);
    Some(difference.with("Where it runs", [now, then].map(|it| settings_in_words(&it.settings))))
}

fn lists(undoing: &Undoing) -> [Dependents; 3] {
    let kinds = [
        (Verb::Remove, "Deletes", "No machine enforces these any more."),
        (Verb::Change, "Changes", "As they will be."),
        (Verb::Add, "Brings back", "As they will be."),
    ];
    kinds.map(|(verb, heading, note)| {
        let rules = undoing.rules.iter().filter(|step| verb_of(&step.sides) == verb);
        let behaviors = undoing.behaviors.iter().filter(|(_, sides)| verb_of(sides) == verb);
        let total = rules.clone().count() + behaviors.clone().count();
        let rules = rules.map(|RuleStep { name, sides, .. }| {
            let said = content(sides).map(|rule| rule.sentence()).unwrap_or_default();
            let then = sides[1].as_ref();
            let state = then.map(|it| format!(" It is {}", settings_in_words(&it.settings)));
            let now = sides[0].as_ref().and_then(|it| it.rule.as_ref()).map(|it| it.sentence());
            let now = now.filter(|now| *now != said).map(|now| format!(" (Now: {now})"));
            let renamed = then.filter(|it| it.name != *name);
            let renamed = renamed.map(|it| format!("Is called “{}” again. ", it.name));
            Dependent::new(
                name,
                String::from_iter([renamed, Some(said), state, now].into_iter().flatten()),
            )
        });
        let behaviors = behaviors.map(|(name, [now, then])| {
            let answer = then.as_deref().or(now.as_deref()).map(action_in_words);
            Dependent::new(name, format!("A behaviour: {:.200}", answer.unwrap_or_default()))
        });
        let heading = format!("{heading} {}", with_commas(total as u64));
        Dependents::new(&heading, note, cut(rules.chain(behaviors), total))
    })
}

fn side_effects(steps: &[RuleStep]) -> Vec<Dependents> {
    let tried = steps.iter().filter(|step| !step.canary_ended_on.is_empty());
    let tried =
        tried.map(|it| Dependent::new(&it.name, format!("on {}", names(&it.canary_ended_on))));
    let needed = steps.iter().filter(|step| !step.dependents.is_empty());
    let needed = needed.map(|it| Dependent::new(&names(&it.dependents), format!("on {}", it.name)));
    let (lost, weakened) = (
        "A canary is never stored, so none can be brought back.",
        "They will never find it broken, and so will refuse nothing on its account.",
    );
    vec![
        Dependents::new("Ends canaries", lost, cut(tried.clone(), tried.count())),
        Dependents::new("Rules that depend on it", weakened, cut(needed.clone(), needed.count())),
    ]
}

fn obstacles(app: &str, all: &[Obstacle]) -> Dependents {
    let items = all.iter().map(|Obstacle { name, rule_id, why }| Dependent {
        url: rule_id.as_ref().map(|id| format!("{}?q={id}", Tab::History.url(app))),
        ..Dependent::new(name, why)
    });
    let note = "A rule's name opens its history: undo the later changes there, newest first. Or \
                roll the rule back on its own page.";
    Dependents::new("In the way", note, cut(items, all.len()))
}

/// Content can come back after the time at which it was to end.
fn expiry(steps: &[RuleStep]) -> Option<String> {
    let expired = steps
        .iter()
        .filter_map(|step| step.sides[1].as_ref())
        .filter(|then| then.enabled_anywhere() && then.rule.as_ref().is_some_and(is_past));
    let expired = names(expired.map(|stored| &stored.name));
    (!expired.is_empty()).then(|| {
        format!("What returns has expired, so no machine will enforce it until you edit its expiry: {expired}.")
    })
}

fn cut(items: impl Iterator<Item = Dependent>, total: usize) -> impl Iterator<Item = Dependent> {
    let more = total.checked_sub(MAX_LISTED).filter(|more| *more > 0);
    let more =
        more.map(|more| Dependent::new(&format!("and {} more", with_commas(more as u64)), ""));
    items.take(MAX_LISTED).chain(more)
}
