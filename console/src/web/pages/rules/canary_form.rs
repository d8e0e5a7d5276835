//! The editor's canary panel: which machines try a rule, and when they stop by themselves.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tidegate_shared::rule::Rule;

use super::selector::{Flaw, Selector};
use crate::apps::queries::{self, LiveCanary, MachineView, Search, take_many_offline};
use crate::fleet::Hub;
use crate::model::{CanaryLimits, GuardSettings};
use crate::web::pages::layout::count;
use crate::web::pages::rule_form::{Form, FormInput, InputFormat};

/// A fleet of this size is listed whole, with no search.
const SMALL_FLEET: usize = 12;
/// Of machines that are not ticked. The list is sent again at every keystroke.
const MAX_OFFERED: usize = 50;

const TTL: LimitInput = LimitInput("ttl_ms", "Time limit", InputFormat::Duration);
const PERCENT: LimitInput =
    LimitInput("guard.max_refused_percent", "End if it refuses over (%)", InputFormat::Decimal);
const CALLS: LimitInput =
    LimitInput("guard.min_calls", "Fewest calls to judge", InputFormat::Whole);

/// A field's name, which is its path in the API, its label and its format.
struct LimitInput(&'static str, &'static str, InputFormat);

/// What the panel holds, as typed.
#[derive(Default)]
pub struct CanaryForm {
    pub by_selector: bool,
    pub ticked: BTreeSet<String>,
    /// Narrows the list of names.
    pub find: String,
    pub selector: Selector,
    /// What the selector means now. None while it is blank or not in use.
    pub meaning: Option<Result<BTreeSet<String>, Flaw>>,
    /// What the page said it meant, when the user pressed the button.
    shown: Option<BTreeSet<String>>,
    limit_fields: FormInput,
    /// Whether its button has been pressed, so that its faults follow what is typed.
    pub was_pushed: bool,
}

impl CanaryForm {
    /// With one online machine ticked: the one that gets most of the rule's calls, where a canary
    /// shows most.
    pub fn on_busiest(hub: &Hub, machines: &[MachineView], rule: Option<&Rule>) -> Self {
        let called =
            BTreeMap::from_iter(rule.iter().flat_map(|it| queries::machines_called(hub, it)));
        let online = machines.iter().rev().filter(|machine| machine.online);
        let busiest = online.max_by_key(|machine| (machine.in_sync, called.get(&machine.name)));
        Self {
            ticked: busiest.iter().map(|machine| machine.name.clone()).collect(),
            ..Self::default()
        }
    }

    /// Where the button would push to.
    pub fn reach(&self) -> String {
        let chosen = match &self.meaning {
            Some(Ok(names)) => names,
            _ if self.by_selector => return "chosen machines".to_owned(),
            _ => &self.ticked,
        };
        match chosen.first() {
            None => "ticked machines".to_owned(),
            Some(only) if chosen.len() == 1 => only.clone(),
            Some(_) => count(chosen.len(), "machine"),
        }
    }

    /// To push a live canary again, edited.
    pub fn of(canary: &LiveCanary) -> Self {
        let (CanaryLimits { ttl_ms, guard }, mut limits) = (canary.limits, FormInput::default());
        let percent = guard.map(|it| it.max_refused_percent.to_string());
        let calls = guard.map(|it| it.min_calls);
        let values = [(TTL, json!(ttl_ms)), (PERCENT, json!(percent)), (CALLS, json!(calls))];
        for (field, value) in values {
            limits.set(field.0, field.2.show(&value));
        }
        Self { ticked: canary.machines.clone(), limit_fields: limits, ..Self::default() }
    }

    /// Takes its own fields out of a posted form.
    pub fn take(posted: &mut FormInput, hub: &Hub) -> Self {
        let mut limits = FormInput::default();
        for LimitInput(name, ..) in [TTL, PERCENT, CALLS] {
            limits.set(name, posted.take(name));
        }
        let by_selector = posted.take("by") == "selector";
        let selector = Selector { labels: posted.take("labels"), percent: posted.take("percent") };
        Self {
            by_selector,
            ticked: posted.take("machine").lines().map(str::to_owned).collect(),
            find: posted.take("find"),
            meaning: (by_selector && !selector.is_blank()).then(|| selector.resolve(hub)),
            shown: selector.pinned(&posted.take("shown")),
            selector,
            limit_fields: limits,
            was_pushed: !posted.take("pushed").is_empty(),
        }
    }

    /// The machines and limits to push with. If there are none, `form` says why.
    pub fn judge(
        &mut self,
        machines: &[MachineView],
        form: &mut Form,
    ) -> Option<(Vec<String>, CanaryLimits)> {
        self.was_pushed = true;
        let mut refuse = |(field, why): Flaw| form.refuse_field(field, &why);
        let names = self.names(machines).map_err(&mut refuse).ok();
        let limits = self.limits().map_err(refuse).ok();
        Some((Vec::from_iter(names?.iter().cloned()), limits?))
    }

    /// Shows again, in a redraw, each fault of the last push that is not mended.
    pub fn review(&mut self, machines: &[MachineView], form: &mut Form) {
        if self.was_pushed {
            self.shown = self.meaning.clone().and_then(Result::ok);
            self.judge(machines, form);
        }
    }

    fn names(&self, machines: &[MachineView]) -> Result<&BTreeSet<String>, Flaw> {
        // A canary is stored nowhere, so one that reached no machine would lose what was typed.
        let reaches_one = |names: &&BTreeSet<String>| {
            machines.iter().any(|machine| machine.online && names.contains(&machine.name))
        };
        if !self.by_selector {
            let why = "Tick at least one machine that is online for the canary.";
            return Some(&self.ticked).filter(reaches_one).ok_or(("machines", why.to_owned()));
        }
        self.shown.as_ref().filter(reaches_one).ok_or_else(|| match &self.meaning {
            None => ("labels", "Give labels, a percentage or both for the canary.".to_owned()),
            Some(Err(flaw)) => flaw.clone(),
            Some(Ok(_)) => {
                ("machines", "Check the machines that this choice means, then push again.".into())
            }
        })
    }

    fn limits(&self) -> Result<CanaryLimits, Flaw> {
        let flaw = |field: &LimitInput, why: &str| (field.0, format!("“{}” {why}.", field.1));
        let read =
            |it: &LimitInput| it.2.read(self.limit_fields.get(it.0)).map_err(|why| flaw(it, &why));
        let guard = match (read(&PERCENT)?.as_f64(), read(&CALLS)?.as_u64()) {
            (None, None) => None,
            (None, Some(_)) => return Err(flaw(&PERCENT, "is required for a guard")),
            (Some(max_refused_percent), calls) => Some(GuardSettings {
                max_refused_percent,
                min_calls: calls.unwrap_or_else(GuardSettings::default_min_calls),
            }),
        };
        let limits = CanaryLimits { ttl_ms: read(&TTL)?.as_u64(), guard };
        let Err(problems) = limits.check() else { return Ok(limits) };
        let field = [PERCENT, CALLS].into_iter().find(|it| it.0 == problems.first().field);
        Err(flaw(&field.unwrap_or(TTL), &problems.first().message))
    }

    /// The name, label, text and example of each field of the limits.
    pub fn limit_inputs(&self) -> [(&str, &str, &str, &str); 3] {
        [(TTL, "e.g. 10 min"), (PERCENT, "e.g. 20"), (CALLS, "100")].map(
            |(LimitInput(name, label, _), example)| {
                (name, label, self.limit_fields.get(name), example)
            },
        )
    }

    pub fn has_limits(&self) -> bool {
        self.limit_fields.starting_with("").any(|(_, text)| !text.trim().is_empty())
    }

    pub fn has_search(&self, machines: &[MachineView]) -> bool {
        machines.iter().filter(|machine| machine.online).count() > SMALL_FLEET
            || !self.find.is_empty()
    }

    /// The ticked machines and the first others that the search finds, and how many more it finds.
    pub fn offered<'a>(&self, machines: &'a [MachineView]) -> (Vec<&'a MachineView>, usize) {
        let (mut listed, mut others): (Vec<_>, Vec<_>) =
            machines.iter().partition(|machine| self.ticked.contains(&machine.name));
        // One that is offline gets no canary.
        take_many_offline(&mut others, |machine| !machine.online);
        Search::new(&self.find).narrow(&mut others, |machine| machine.words());
        let more = others.len().saturating_sub(MAX_OFFERED);
        listed.extend(others.into_iter().take(MAX_OFFERED));
        listed.sort_by_key(|machine| &machine.name);
        (listed, more)
    }

    /// What is wrong with one of the selector's fields, as it is typed.
    pub fn flaw_in(&self, field: &str) -> Option<&str> {
        let (at, why) = self.meaning.as_ref()?.as_ref().err()?;
        (*at == field).then_some(why)
    }
}
