//! Offers a limit's fields, as its table describes them.

use serde_json::Value;
use tidegate_shared::rule::fields::{
    Constraint, FieldSpec, FieldState, FieldTable, Premise, ValueType,
};
use tidegate_shared::rule::{CallType, LIMIT_KINDS, LimitKind};

use super::format::InputFormat;
use super::offer::{OfferBuilder, Section, SectionRow, TargetList, TargetSlot};

/// A limit or an object inside it, and the prefix of its fields.
#[derive(Clone, Copy)]
struct FieldOwner<'a> {
    limit: &'static FieldTable,
    table: &'static FieldTable,
    at: &'a str,
}

impl OfferBuilder<'_> {
    pub fn limit(&mut self, at: &str) {
        let kind = LimitKind::named(self.text(at, "kind"));
        let field = self.one(at, "kind", "Limit on", InputFormat::Choice);
        field.choices = LIMIT_KINDS.iter().map(|kind| (kind.word, kind.label)).collect();
        field.hint = kind.map_or("", |kind| kind.hint);
        let controls = vec![field.path.clone()];
        let mut sections = kind.map_or(Vec::new(), |kind| self.sections(at, kind.table));
        match sections.first_mut() {
            Some(Section { fold: None, rows, .. }) => drop(rows[0].controls.splice(..0, controls)),
            _ => {
                let rows = vec![SectionRow { controls, ..SectionRow::default() }];
                sections.insert(0, Section { rows, ..Section::default() });
            }
        }
        self.built.sections.insert(at.to_owned(), sections);
    }

    fn sections(&mut self, at: &str, table: &'static FieldTable) -> Vec<Section> {
        let owner = FieldOwner { limit: table, table, at };
        let sections = table.form.iter().filter_map(|group| {
            let (first, mut topics, mut rows) = (self.built.fields.len(), Vec::new(), Vec::new());
            for fields in &group.rows {
                let offered = self.offered(owner, fields);
                if !offered.is_empty() {
                    let row = rows.push_mut(SectionRow::default());
                    offered.iter().for_each(|field| self.field(owner, field, row));
                }
                topics.extend(offered.iter().map(|it| it.topic).filter(|it| !it.is_empty()));
            }
            let fields = first..self.built.fields.len();
            (!rows.is_empty()).then_some(Section { fold: group.fold, topics, rows, fields })
        });
        sections.collect()
    }

    fn offered(&self, owner: FieldOwner, fields: &[&'static FieldSpec]) -> Vec<&'static FieldSpec> {
        let call_type = if self.web { CallType::Web } else { CallType::Method };
        let is_offered = |field: &&FieldSpec| {
            let is_filled = self.input.has_text_in(&format!("{}{}", owner.at, field.name));
            let mut against =
                self.against(owner, field).filter(|it| it.subject.state.word().is_none());
            let fits = field.value_type.why_unfit(owner.limit, call_type).is_none();
            // One that is filled in stays to show its fault: without it, the limit would differ.
            (is_filled || (fits && (self.web || !field.suits_web)))
                && against.all(|constraint| is_filled && !constraint.sets_aside)
        };
        fields.iter().copied().filter(is_offered).collect()
    }

    /// The constraints that the drop-down lists bring to bear on a field. What is typed has no
    /// part in this, or fields would come and go under the keyboard.
    fn against(
        &self,
        owner: FieldOwner,
        field: &FieldSpec,
    ) -> impl Iterator<Item = &'static Constraint> {
        let is_chosen = move |premise: &Premise| {
            let chosen = self.word(owner, premise.field);
            let has_none = matches!(premise.field.value_type, ValueType::Word(_))
                && premise.field.default == Some(Value::Null);
            match premise.state.word() {
                Some(word) => (word == chosen) == premise.holds,
                None => has_none && chosen.is_empty() != premise.holds,
            }
        };
        owner.table.constraints.iter().filter(move |Constraint { subject, when, .. }| {
            subject.field.name == field.name && subject.holds && when.iter().all(is_chosen)
        })
    }

    fn word<'a>(&'a self, owner: FieldOwner, field: &'a FieldSpec) -> &'a str {
        match self.text(owner.at, field.name) {
            "" => field.default.as_ref().and_then(Value::as_str).unwrap_or_default(),
            text => text,
        }
    }

    fn field(&mut self, owner: FieldOwner, field: &'static FieldSpec, row: &mut SectionRow) {
        let (path, mut hint) = (format!("{}{}", owner.at, field.name), field.hint);
        let (item, is_list) = match &field.value_type {
            ValueType::List(_, item) | ValueType::OneOrList(_, item) => (&**item, true),
            one => (one, false),
        };
        let mut choices = Vec::new();
        let format = match item {
            ValueType::Object(table) => {
                let inner = FieldOwner { table, at: &format!("{path}."), ..owner };
                for fields in table.form.iter().flat_map(|group| &group.rows) {
                    self.offered(inner, fields).iter().for_each(|it| self.field(inner, it, row));
                }
                return;
            }
            &ValueType::Target(noun) => {
                let list = is_list.then(|| self.target_list(&path, field, noun));
                if !is_list {
                    self.within(noun.to_owned(), &format!("{path}."), Self::target);
                }
                return row.targets.push(TargetSlot { path, hint, list });
            }
            ValueType::RuleName if is_list => InputFormat::Rules,
            ValueType::Whole(_) | ValueType::Status(_) if is_list => InputFormat::Numbers,
            _ if is_list => InputFormat::List,
            ValueType::Whole(_) | ValueType::Status(_) => InputFormat::Whole,
            ValueType::Duration(_) => InputFormat::Duration,
            ValueType::Percent => InputFormat::Decimal,
            ValueType::Flag => InputFormat::Flag,
            ValueType::Name | ValueType::RuleName | ValueType::Key => InputFormat::Line,
            ValueType::TimeZone => InputFormat::TimeZone,
            ValueType::WholeOrKey(_) => InputFormat::Cost,
            ValueType::Overrides => InputFormat::Overrides,
            ValueType::List(..) | ValueType::OneOrList(..) => InputFormat::Json,
            ValueType::Word(all) => {
                choices.extend((field.default == Some(Value::Null)).then_some(("", field.example)));
                for it in all {
                    let state = FieldState::Is(it.word);
                    if it.word == self.word(owner, field) {
                        hint = if it.hint.is_empty() { hint } else { it.hint };
                        row.warnings.extend(Some(it.warning).filter(|it| !it.is_empty()));
                    } else if self.against(owner, field).any(|it| it.subject.state == state) {
                        continue;
                    }
                    let is_default = field.default.as_ref().is_some_and(|word| word == it.word);
                    choices.push((if is_default { "" } else { it.word }, it.label));
                }
                InputFormat::Choice
            }
        };
        let suggests_keys = matches!(item, ValueType::Key);
        let example = match field.example {
            "" if suggests_keys => if self.web { "e.g. ip" } else { "e.g. caller" }.to_owned(),
            "" => format.show(field.default.as_ref().unwrap_or_default()),
            example => example.to_owned(),
        };
        let added = self.one(owner.at, field.name, field.label, format);
        (added.choices, added.example) = (choices, example);
        (added.hint, added.suggests_keys) = (hint, suggests_keys);
        row.controls.push(path);
    }

    /// An empty list has a row to type in. Blank rows at a list's end are no part of it.
    fn target_list(&mut self, path: &str, field: &FieldSpec, noun: &'static str) -> TargetList {
        let mut prefixes = self.input.rows(path);
        if prefixes.is_empty() {
            prefixes.push(format!("{path}[0]."));
        }
        let (mut starts, mut used) = (vec![self.built.fields.len()], 0);
        for (at, number) in prefixes.iter().zip(1..) {
            self.within(format!("{noun} {number}"), at, Self::target);
            let own = &mut self.built.fields[starts[number - 1]..];
            if own.iter().any(|it| !self.input.get(&it.path).trim().is_empty()) {
                used = number;
            }
            if self.web {
                own[0].example = field.example.to_owned();
            }
            starts.push(self.built.fields.len());
        }
        self.built.fields[starts[used]..].iter_mut().for_each(|it| it.is_spare = true);
        let rows = prefixes.into_iter().zip(0..).map(|(at, index)| (at, index >= used)).collect();
        TargetList { label: field.label, noun, rows }
    }
}
