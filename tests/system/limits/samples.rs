//! Random limits, made from the tables of fields alone.

use std::ops::RangeInclusive;

use fastrand::Rng;
use serde_json::{Value, json};
use tidegate_shared::rule::fields::{FieldTable, ValueType};
use tidegate_shared::rule::{CallType, LimitKind};

pub struct Sampler {
    rng: Rng,
    call_type: CallType,
    /// The chance that an optional field is given.
    density: f64,
    /// How many targets it has made. No two are alike, since one could hide another.
    targets: u32,
}

impl Sampler {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let call_type = if rng.bool() { CallType::Web } else { CallType::Method };
        Self { density: rng.f64() * 0.7, call_type, rng, targets: 0 }
    }

    /// A rule with one limit, whose values are mostly at their bounds and now and then past them.
    pub fn rule(mut self, kind: &LimitKind) -> Value {
        let mut limit = self.object(kind.table);
        limit["kind"] = kind.word.into();
        let target = target(self.call_type, "*");
        json!({"name": "own", "type": self.call_type, "targets": [target], "limits": [limit]})
    }

    fn object(&mut self, table: &FieldTable) -> Value {
        let mut object = json!({});
        for field in &table.fields {
            object[field.name] = match &field.default {
                None if self.slips() => continue,
                Some(_) if self.rng.f64() > self.density => continue,
                Some(default) if self.rng.u8(..8) == 0 => default.clone(),
                _ if self.slips() => {
                    self.pick([json!(null), json!(-1), json!([null]), json!({"?": "?"})])
                }
                _ => self.value(&field.value_type),
            };
        }
        object
    }

    fn value(&mut self, value_type: &ValueType) -> Value {
        let slips = self.slips();
        match value_type {
            ValueType::WholeOrKey(_) if self.rng.bool() => self.value(&ValueType::Key),
            ValueType::Whole(range)
            | ValueType::Duration(range)
            | ValueType::Status(range)
            | ValueType::WholeOrKey(range) => self.whole(range, slips).into(),
            ValueType::Percent if slips => json!(self.pick([-0.5, 100.5])),
            ValueType::Percent => json!(self.pick([0.0, 12.5, 100.0])),
            ValueType::Flag => self.rng.bool().into(),
            ValueType::Word(_) | ValueType::Key | ValueType::TimeZone if slips => "?".into(),
            ValueType::Word(all) => self.rng.choice(all).unwrap().word.into(),
            ValueType::TimeZone => self.pick(["Asia/Tokyo", "Etc/GMT+2", "NZ"]).into(),
            ValueType::Key => self.pick(["ip", "caller", "header.x-key"]).into(),
            ValueType::Name | ValueType::RuleName => {
                "n".repeat(self.whole(&(1..=128), slips) as usize).into()
            }
            ValueType::Overrides => {
                json!({format!("sha256:{}", "0".repeat(64)): if slips { -1 } else { 7 }})
            }
            ValueType::Target(_) => {
                self.targets += 1;
                let any_type = self.pick([CallType::Web, CallType::Method]);
                target(if slips { any_type } else { self.call_type }, &format!("a{}", self.targets))
            }
            ValueType::OneOrList(_, item) if self.rng.bool() => self.value(item),
            ValueType::List(length, item) | ValueType::OneOrList(length, item) => {
                let length = match slips {
                    true => self.pick([0, *length.end(), length.end() + 1]),
                    false => self.rng.usize(1..=2),
                };
                match self.value(item) {
                    // Long names would take a long list over the size of a rule.
                    Value::String(_) if length > 100 => vec!["n"; length].into(),
                    item => vec![item; length].into(),
                }
            }
            ValueType::Object(table) => self.object(table),
        }
    }

    fn whole(&mut self, range: &RangeInclusive<u64>, slips: bool) -> i64 {
        let (least, most) = (*range.start() as i64, *range.end() as i64);
        if slips { self.pick([least - 1, most + 1]) } else { self.pick([least, least + 1, most]) }
    }

    fn slips(&mut self) -> bool {
        self.rng.u8(..25) == 0
    }

    fn pick<T, const N: usize>(&mut self, items: [T; N]) -> T {
        self.rng.choice(items).unwrap()
    }
}

fn target(call_type: CallType, name: &str) -> Value {
    match call_type {
        CallType::Web => json!({"path": format!("/{name}")}),
        CallType::Method => json!({"interface": "I", "method": name}),
    }
}
