//! The types of value that a field can hold, each with its reader.

use std::cell::OnceCell;
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Serialize, Serializer};

use super::table::{Alternative, FieldTable, ValueType};
use crate::call::Key;
use crate::rule::call_type::CallType;
use crate::rule::read::{Node, Word};
use crate::rule::slips;
use crate::rule::target::Target;

pub const SECOND: u64 = 1_000;
pub const MINUTE: u64 = 60 * SECOND;
pub const DAY: u64 = 1_440 * MINUTE;

/// What a limit must know of its rule. A part that has faults of its own is `None`.
#[derive(Clone, Copy)]
pub struct RuleContext<'a> {
    pub call_type: CallType,
    pub name: Option<&'a str>,
    pub targets: Option<&'a [Target]>,
}

/// What a field must know of its limit.
pub struct LimitContext<'a> {
    pub rule: RuleContext<'a>,
    pub table: &'static FieldTable,
    /// The keys of the limit's `per`, once they have been read.
    pub per_keys: OnceCell<Vec<Key>>,
}

/// What a limit's fields refer to.
#[derive(Default)]
pub struct Mentions<'a> {
    /// The keys that it reads from a call, other than in its targets' conditions.
    pub keys: Vec<&'a Key>,
    pub targets: Vec<&'a Target>,
    /// The names of other rules.
    pub rules: Vec<&'a str>,
}

pub type Read<T> = dyn Fn(&Node, &LimitContext) -> Option<T> + Send + Sync;
pub type Mention<T> = dyn for<'a> Fn(&'a T, &mut Mentions<'a>) + Send + Sync;

/// A [`ValueType`], and how to read it as a `T`.
pub struct ValueReader<T> {
    pub value_type: ValueType,
    pub read: Box<Read<T>>,
    pub mention: Box<Mention<T>>,
}

impl<T: 'static> ValueReader<T> {
    pub fn new(
        value_type: ValueType,
        read: impl Fn(&Node, &LimitContext) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        Self { value_type, read: Box::new(read), mention: Box::new(|_, _| {}) }
    }

    pub fn mentioning(
        self,
        mention: impl for<'a> Fn(&'a T, &mut Mentions<'a>) + Send + Sync + 'static,
    ) -> Self {
        Self { mention: Box::new(mention), ..self }
    }

    /// With a further step, which may refuse what was read.
    pub fn then(self, step: fn(T, &Node, &LimitContext) -> Option<T>) -> Self {
        let read = self.read;
        Self {
            read: Box::new(move |node, context| step(read(node, context)?, node, context)),
            ..self
        }
    }
}

pub fn whole(range: RangeInclusive<u64>) -> ValueReader<u64> {
    ValueReader::new(ValueType::Whole(range.clone()), move |node, _| node.whole(range.clone()))
}

pub fn duration(range: RangeInclusive<u64>) -> ValueReader<u64> {
    ValueReader { value_type: ValueType::Duration(range.clone()), ..whole(range) }
}

/// What every `period_ms` may be.
pub fn period() -> ValueReader<u64> {
    duration(SECOND..=DAY)
}

pub fn percent() -> ValueReader<Percent> {
    ValueReader::new(ValueType::Percent, |node, _| {
        let percent = node.value.as_f64().filter(|percent| (0.0..=100.0).contains(percent));
        percent.map(Percent).or_else(|| node.fail_unquoted("must be a number from 0 to 100"))
    })
}

pub fn flag() -> ValueReader<bool> {
    ValueReader::new(ValueType::Flag, |node, _| node.flag())
}

/// `describe` gives each word's [`label`].
pub fn word<T: Word>(describe: fn(T) -> Alternative) -> ValueReader<T> {
    let all = T::WORDS.iter().map(|&(word, value)| Alternative { word, ..describe(value) });
    ValueReader::new(ValueType::Word(all.collect()), |node, _| node.word())
}

pub fn label(label: &'static str) -> Alternative {
    Alternative { word: "", label, hint: "", warning: "" }
}

pub fn name() -> ValueReader<String> {
    ValueReader::new(ValueType::Name, |node, _| node.name())
}

pub fn rule_name() -> ValueReader<String> {
    let reader = ValueReader::new(ValueType::RuleName, |node, context| match node.name()? {
        name if context.rule.name == Some(&name) => {
            node.fail("is this rule itself; name another rule")
        }
        name => Some(name),
    });
    reader.mentioning(|name, found| found.rules.push(name))
}

pub fn statuses() -> ValueReader<Vec<u64>> {
    let range = 100..=599;
    list(1..=500, ValueReader { value_type: ValueType::Status(range.clone()), ..whole(range) })
}

/// A key that at least one of the rule's targets has.
pub fn key() -> ValueReader<Key> {
    let reader = ValueReader::new(ValueType::Key, |node, LimitContext { rule, .. }| {
        let key = Key::read(node, rule.call_type)?;
        let targets = rule.targets.unwrap_or_default().iter();
        node.refuse_slip(|| {
            let never = targets.clone().map(|target| slips::in_key(&target.place, &key));
            never.collect::<Option<Vec<_>>>()?.pop()
        })?;
        let lacking: Option<Vec<String>> = targets.map(|target| target.place.lacks(&key)).collect();
        match lacking.and_then(|mut reasons| reasons.pop()) {
            Some(why) => node.fail(why),
            None => Some(key),
        }
    });
    reader.mentioning(|key, found| found.keys.push(key))
}

pub fn target(noun: &'static str) -> ValueReader<Target> {
    let read = |node: &Node, context: &LimitContext| Target::read(node, context.rule.call_type);
    let reader = ValueReader::new(ValueType::Target(noun), read);
    reader.mentioning(|target, found| found.targets.push(target))
}

/// Some of the rule's own calls.
pub fn subsets(most: usize, noun: &'static str) -> ValueReader<Vec<Target>> {
    let read = move |node: &Node, LimitContext { rule, .. }: &LimitContext| {
        Target::read_list(node, 0..=most, rule.call_type, |node| {
            let target = Target::read(node, rule.call_type)?;
            node.refuse_slip(|| {
                // Comparing compiles a path, which the copy takes with it.
                let copy = target.clone();
                let why = "is outside the rule's targets, so the limit never sees its calls; add \
                           it to them, or remove it here";
                rule.targets?.iter().all(|own| own.excludes(&copy)).then(|| why.to_owned())
            })?;
            Some(target)
        })
    };
    ValueReader { read: Box::new(read), ..list(0..=most, target(noun)) }
}

pub fn list<T: 'static>(
    length: RangeInclusive<usize>,
    item: ValueReader<T>,
) -> ValueReader<Vec<T>> {
    items(length, item, false)
}

pub fn one_or_list<T: 'static>(most: usize, item: ValueReader<T>) -> ValueReader<Vec<T>> {
    items(1..=most, item, true)
}

fn items<T: 'static>(
    length: RangeInclusive<usize>,
    ValueReader { value_type, read, mention }: ValueReader<T>,
    may_be_bare: bool,
) -> ValueReader<Vec<T>> {
    let list = if may_be_bare { ValueType::OneOrList } else { ValueType::List };
    let reader = ValueReader::new(list(length.clone(), value_type.into()), move |node, context| {
        match may_be_bare && !node.value.is_array() {
            true => read(node, context).map(|item| vec![item]),
            false => node.list(length.clone(), |node| read(node, context)),
        }
    });
    reader.mentioning(move |items, found| items.iter().for_each(|item| mention(item, found)))
}

impl Alternative {
    pub(in crate::rule) fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    pub(in crate::rule) fn warning(self, warning: &'static str) -> Self {
        Self { warning, ..self }
    }
}

/// A percentage, which may have a fraction.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Percent(pub f64);

impl Serialize for Percent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.fract() {
            0.0 => serializer.serialize_u64(self.0 as u64),
            _ => serializer.serialize_f64(self.0),
        }
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}
