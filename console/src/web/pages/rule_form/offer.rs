//! Which fields a form offers, given the choices made in it so far. Only these are shown, and
//! only these are saved, so a value left behind by an earlier choice does no harm.

use std::collections::BTreeMap;
use std::ops::Range;

use super::choices::{self, Choices};
use super::format::InputFormat::{self, *};
use super::input::FormInput;

/// One field on offer.
#[derive(Default)]
pub struct FormField {
    /// Its name in the form, and its path in the JSON.
    pub path: String,
    /// The rows that it is in, such as "Target 2, condition 1".
    pub rows: String,
    pub label: &'static str,
    pub format: InputFormat,
    /// The values and labels of a drop-down list.
    pub choices: Vec<(&'static str, &'static str)>,
    /// These two come from a limit's table. The templates give them to other fields.
    pub example: String,
    pub hint: &'static str,
    pub suggests_keys: bool,
    /// Whether it is in a blank row that only invites typing, and so is not saved.
    pub is_spare: bool,
}

/// The fields of a limit that are in one fold, or in none.
#[derive(Default)]
pub struct Section {
    /// The fold's id and title.
    pub fold: Option<(&'static str, &'static str)>,
    pub topics: Vec<&'static str>,
    pub rows: Vec<SectionRow>,
    /// Their positions in [`Offer::fields`].
    pub fields: Range<usize>,
}

/// Controls that stand side by side, and what follows them. Paths are whole.
#[derive(Default)]
pub struct SectionRow {
    pub controls: Vec<String>,
    pub warnings: Vec<&'static str>,
    pub targets: Vec<TargetSlot>,
}

/// Where a limit has a target of its own, or a list of them.
pub struct TargetSlot {
    pub path: String,
    pub hint: &'static str,
    pub list: Option<TargetList>,
}

pub struct TargetList {
    pub label: &'static str,
    /// What it calls each target.
    pub noun: &'static str,
    /// The prefix of each row, and whether it is spare. There is at least one.
    pub rows: Vec<(String, bool)>,
}

/// All that one form offers.
#[derive(Default)]
pub struct Offer {
    pub fields: Vec<FormField>,
    /// By the prefix of their limit.
    pub sections: BTreeMap<String, Vec<Section>>,
}

impl Offer {
    pub fn for_rule(input: &FormInput) -> Self {
        let mut offer = OfferBuilder::new(input, input.get("type") != "method");
        offer.one("", "name", "Name", Line);
        offer.choice("", "type", "Type", choices::TYPES);
        offer.each("targets", "Target", OfferBuilder::target);
        offer.each("limits", "Limit", OfferBuilder::limit);
        offer.action(if offer.web { choices::WEB_ACTIONS } else { choices::METHOD_ACTIONS });
        offer.each("except", "Exception", OfferBuilder::target);
        offer.choice("", "lifetime", "The rule applies", choices::LIFETIMES);
        if input.get("lifetime") == "until" {
            offer.one("", "expires_at", "Ends at", Moment);
        }
        offer.choice("", "mode", "Mode", choices::MODES);
        offer.choice("", "traffic", "Applies to", choices::TRAFFIC);
        offer.one("", "description", "Description", Paragraphs);
        offer.built
    }

    /// The prefix of a row of this list that is still there to type in.
    pub fn spare_row(&self, list: &str) -> Option<String> {
        let rows = self.sections.values().flatten().flat_map(|section| &section.rows);
        let slot = rows.flat_map(|row| &row.targets).find(|slot| slot.path == list)?;
        let (prefix, _) = slot.list.as_ref()?.rows.iter().find(|(_, is_spare)| *is_spare)?;
        Some(prefix.clone())
    }

    pub fn for_behavior(input: &FormInput) -> Self {
        let mut offer = OfferBuilder::new(input, true);
        offer.one("", "name", "Name", Line);
        offer.action(choices::SAVED_ACTIONS);
        offer.built
    }
}

pub(super) struct OfferBuilder<'a> {
    pub input: &'a FormInput,
    pub web: bool,
    pub built: Offer,
    /// The rows that the next field is in.
    rows: Vec<String>,
}

impl<'a> OfferBuilder<'a> {
    fn new(input: &'a FormInput, web: bool) -> Self {
        Self { input, web, built: Offer::default(), rows: Vec::new() }
    }

    pub fn one(
        &mut self,
        at: &str,
        name: &str,
        label: &'static str,
        format: InputFormat,
    ) -> &mut FormField {
        let (path, rows) = (format!("{at}{name}"), self.rows.join(", "));
        self.built.fields.push_mut(FormField { path, rows, label, format, ..FormField::default() })
    }

    fn choice(&mut self, at: &str, name: &str, label: &'static str, choices: Choices) {
        self.one(at, name, label, Choice).choices = choices.into();
    }

    pub fn text(&self, at: &str, name: &str) -> &'a str {
        self.input.get(&format!("{at}{name}"))
    }

    /// Adds the fields of each row of a list.
    pub fn each(&mut self, list: &str, noun: &str, add: fn(&mut Self, &str)) {
        for (at, number) in self.input.rows(list).iter().zip(1..) {
            self.within(format!("{noun} {number}"), at, add);
        }
    }

    pub fn within(&mut self, row: String, at: &str, add: fn(&mut Self, &str)) {
        self.rows.push(row);
        add(self, at);
        self.rows.pop();
    }

    pub fn target(&mut self, at: &str) {
        if self.web {
            self.one(at, "path", "Path", Line);
            self.one(at, "methods", "HTTP methods", List);
            self.one(at, "case_sensitive", "Match the path's letter case", Flag);
        } else {
            self.one(at, "interface", "Interface", Line);
            self.one(at, "method", "Method", Line);
        }
        let conditions = format!("{at}conditions");
        if self.input.rows(&conditions).len() > 1 || !self.text(at, "relation").is_empty() {
            self.choice(at, "relation", "A call must meet", choices::RELATIONS);
        }
        self.each(&conditions, "condition", Self::condition);
    }

    fn condition(&mut self, at: &str) {
        self.one(at, "key", "Key", Line).suggests_keys = true;
        self.choice(at, "op", "Test", choices::OPERATORS);
        let (label, format) = match self.text(at, "op") {
            "present" | "absent" => return,
            "in" | "not_in" => ("Values", List),
            "cidr" | "not_cidr" => ("Networks", List),
            "gt" | "ge" | "lt" | "le" => ("Number", Decimal),
            _ => ("Value", Item),
        };
        self.one(at, "value", label, format);
    }

    fn action(&mut self, kinds: Choices) {
        let at = "action.";
        self.choice(at, "kind", "Answer with", kinds);
        let (kind, class) = (self.text(at, "kind"), ("class", "Class", Line));
        let own: &[_] = match kind {
            "text" | "json" | "xml" => &[("body", "Body", Paragraphs)],
            "redirect" => &[("url", "Redirect to", Line)],
            "exception" => &[("message", "Message", Line), class],
            "value" => &[("value", "Value, as JSON", Json), class],
            "behavior" => &[("name", "Behaviour", Behavior)],
            _ => &[],
        };
        for &(name, label, format) in own {
            self.one(at, name, label, format);
        }
        if self.web && !matches!(kind, "exception" | "value" | "behavior") {
            self.one(at, "status", "HTTP status", Whole);
            self.one(at, "headers", "Headers", Headers);
        }
    }
}
