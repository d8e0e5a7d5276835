//! The forms for rules and behaviours. Fields map to JSON, and the rule model judges that.

mod busy;
mod choices;
mod difference;
mod fault;
mod format;
mod input;
mod json;
mod kinds;
mod lifetime;
mod limit;
mod offer;
mod part;
mod starters;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Bound;

use axum::http::StatusCode;
use serde_json::Value;
use tidegate_shared::rule::{Action, Problem, Problems, Rule, check_name};

use crate::apps::queries::Endpoints;
use crate::model::error::Error;
pub use busy::rule_for_busy;
pub use difference::Difference;
use fault::FormFault;
pub use format::InputFormat;
pub use input::{FormInput, only_redraws};
use offer::{FormField, Offer};
pub use starters::{STARTERS, Starter, blank_rule};

/// The names in an app that a form can offer.
#[derive(Default)]
pub struct Catalog {
    pub rules: Vec<String>,
    pub behaviors: Vec<String>,
    /// Only a starter needs them.
    pub endpoints: Endpoints,
}

/// A form, ready to be judged and shown.
pub struct Form {
    input: FormInput,
    offer: Offer,
    positions: BTreeMap<String, usize>,
    catalog: Catalog,
    pub is_behavior: bool,
    pub faults: Vec<FormFault>,
    /// The id of the element that should get the keyboard next.
    pub focus: String,
}

impl Form {
    /// `command` is the button that was pressed, which may add or remove a row.
    pub fn for_rule(mut input: FormInput, command: &str, catalog: Catalog) -> Self {
        let changed = kinds::follow_choices(&mut input);
        let (mut added, mut focus, mut refusal) = (None, String::new(), None);
        match command.split_once(' ') {
            Some(("add", list)) => {
                added = Offer::for_rule(&input).spare_row(list).or_else(|| input.add_row(list));
            }
            Some(("remove", row)) => {
                focus.extend(input.remove_row(row).map(|list| format!("add-{list}")))
            }
            Some(("start", slug)) => match starters::apply(slug, &mut input, &catalog.endpoints) {
                Ok(row) => added = row,
                Err(why) => refusal = Some(why),
            },
            _ => {}
        }
        let offer = Offer::for_rule(&input);
        let first_added =
            added.and_then(|row| offer.fields.iter().find(|field| field.path.starts_with(&row)));
        let focus = first_added.map_or(focus, |field| field.path.clone());
        let mut form = Self { focus, ..Self::new(input, offer, catalog) };
        form.faults.extend(refusal.map(|why| FormFault::worded("", why)));
        if matches!(command, "submit" | "submit-and-enable" | "canary") {
            for row in changed {
                let why =
                    "“Limit on” has changed, and its fields with it. Check them, and send again.";
                form.refuse_field(&format!("{row}kind"), why);
            }
        }
        form
    }

    pub fn for_behavior(input: FormInput) -> Self {
        let offer = Offer::for_behavior(&input);
        Self { is_behavior: true, ..Self::new(input, offer, Catalog::default()) }
    }

    fn new(input: FormInput, offer: Offer, catalog: Catalog) -> Self {
        let positions = offer.fields.iter().map(|field| field.path.clone()).zip(0..).collect();
        let (faults, focus) = (Vec::new(), String::new());
        Self { input, offer, positions, catalog, is_behavior: false, faults, focus }
    }

    /// The rule that the form spells. If there is none, `faults` says why.
    pub fn rule(&mut self) -> Option<Rule> {
        let (json, unreadable) = self.spell_rule();
        self.judge(unreadable, Rule::from_input(&json))
    }

    /// The behaviour that the form spells. If there is none, `faults` says why.
    pub fn behavior(&mut self) -> Option<(String, Action)> {
        let (json, mut problems) = json::from_input(&self.input, &self.offer.fields);
        let name = check_name(self.input.get("name")).map(str::to_owned);
        if let Err(why) = name {
            problems.insert(0, Problem { field: "name".into(), message: why.into() });
        }
        let action = self.judge(problems, Action::from_input(&json["action"]));
        name.ok().zip(action)
    }

    pub fn has_limit(&self, kind: &str) -> bool {
        self.input.rows("limits").iter().any(|row| self.input.get(&format!("{row}kind")) == kind)
    }

    /// Whether it has a limit of this kind for all machines together.
    pub fn shares(&self, kind: &str) -> bool {
        let is = |row: &str, name, value| self.input.get(&format!("{row}{name}")) == value;
        let limits = self.input.rows("limits");
        limits.iter().any(|row| is(row, "kind", kind) && is(row, "scope", "cluster"))
    }

    /// Whether a limit or a condition goes by `ip`, even while the rule is incomplete.
    pub fn reads_ip(&self) -> bool {
        let keys = self.offer.fields.iter().filter(|field| field.suggests_keys);
        let mut keys = keys.flat_map(|field| self.input.get(&field.path).split([',', ' ']));
        keys.any(|key| key.eq_ignore_ascii_case("ip"))
    }

    /// The sentence so far. It needs no name, since it does not mention one.
    pub fn sentence(&self) -> Option<String> {
        self.nameless_rule().ok().map(|rule| rule.sentence())
    }

    /// What stands in the way of a sentence.
    pub fn next_step(&self) -> String {
        let Err(problem) = self.nameless_rule() else { return String::new() };
        let FormFault { rows, message, .. } = FormFault::new(&problem, &self.offer.fields);
        let place = if rows.is_empty() { rows } else { rows + ": " };
        format!("The rule will appear here as a sentence. {place}{message}")
    }

    pub fn nameless_rule(&self) -> Result<Rule, Problem> {
        let (mut json, unreadable) = self.spell_rule();
        json["name"] = "…".into();
        unreadable.into_iter().next().map_or(Ok(()), Err)?;
        Rule::from_input(&json).map_err(|problems| problems.first().clone())
    }

    fn spell_rule(&self) -> (Value, Vec<Problem>) {
        let (mut json, mut unreadable) = json::from_input(&self.input, &self.offer.fields);
        unreadable.extend(lifetime::resolve(&mut json, jiff::Timestamp::now()));
        (json, unreadable)
    }

    fn judge<T>(&mut self, unreadable: Vec<Problem>, verdict: Result<T, Problems>) -> Option<T> {
        self.report(&unreadable);
        let value = verdict.inspect_err(|problems| self.report(problems.all())).ok();
        value.filter(|_| unreadable.is_empty())
    }

    /// Shows why the console would not take what the form spells.
    pub fn refuse(&mut self, error: &Error) {
        match error {
            Error::Invalid(problems) => self.report(problems.all()),
            Error::NameTaken { .. } => self.refuse_field("name", &error.to_string()),
            _ => self.refuse_field("", &error.to_string()),
        }
    }

    /// For a redraw, in which no save would find that the name is taken.
    pub fn check_name_is_free(&mut self) {
        let name = self.input.get("name").trim().to_owned();
        if self.catalog.rules.contains(&name) {
            self.refuse(&Error::NameTaken { kind: "rule", name });
        }
    }

    /// Shows a fault that the rule model cannot see, such as one in the choice of machines.
    pub fn refuse_field(&mut self, field: &str, why: &str) {
        self.faults.push(FormFault::worded(field, why));
    }

    pub fn status(&self) -> StatusCode {
        if self.faults.is_empty() { StatusCode::OK } else { StatusCode::UNPROCESSABLE_ENTITY }
    }

    /// Marks fields as wrong. Each keeps the first reason that it was given.
    fn report(&mut self, problems: &[Problem]) {
        for problem in problems.iter().take(50) {
            let fault = FormFault::new(problem, &self.offer.fields);
            if fault.field.is_empty() || self.fault_in(&fault.field).is_none() {
                self.faults.push(fault);
            }
        }
        self.faults.sort_by_key(|fault| self.positions.get(&fault.field).copied());
    }

    pub fn is_web(&self) -> bool {
        self.input.get("type") != "method"
    }

    /// Text with no field on offer. It rides along unseen, so undoing a choice brings it back.
    pub fn set_aside(&self) -> Vec<(&str, &str)> {
        let is_set_aside =
            |(name, text): &(&str, &str)| !text.is_empty() && self.field(name).is_none();
        self.input.starting_with("").filter(is_set_aside).collect()
    }

    /// The hidden field that says of each limit which kind's fields the page shows.
    pub fn drawn_kinds(&self) -> impl Iterator<Item = (String, &str)> {
        let drawn = |row| (format!("{row}{}", kinds::DRAWN), self.input.get(&format!("{row}kind")));
        self.input.rows("limits").into_iter().map(drawn)
    }

    fn field(&self, path: &str) -> Option<&FormField> {
        self.offer.fields.get(*self.positions.get(path)?)
    }

    fn fields_under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a FormField> {
        (self.positions.range::<str, _>((Bound::Included(prefix), Bound::Unbounded)))
            .take_while(move |(path, _)| path.starts_with(prefix))
            .filter_map(|(_, position)| self.offer.fields.get(*position))
    }

    pub fn fault_in(&self, path: &str) -> Option<&FormFault> {
        self.faults.iter().find(|fault| fault.field == path)
    }
}
