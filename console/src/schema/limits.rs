//! Each kind of limit, from its table of fields.

use serde_json::{Map, Value, json};
use tidegate_shared::rule::fields::{FieldSpec, FieldState, FieldTable, Premise, ValueType};
use tidegate_shared::rule::{CallType, LIMIT_KINDS};

use super::parts::*;

pub fn definitions() -> Value {
    let (mut all, mut inner) = (Map::new(), Map::new());
    for kind in LIMIT_KINDS.iter() {
        let tag = json!({"kind": words(kind.table.about, &[kind.word])});
        all.insert(format!("{}Limit", kind.table.name), of_table(kind.table, tag, &mut inner));
    }
    let kinds = Vec::from_iter(all.keys().map(String::as_str));
    all.insert("Limit".into(), one_of("One reason to refuse a call.", &kinds));
    all.into_iter().chain(inner).collect()
}

/// What more this type of rule asks of a limit.
pub fn in_rule(call_type: CallType) -> Value {
    let each = LIMIT_KINDS.iter().filter_map(|kind| {
        let narrowed = narrow(&ValueType::Object(kind.table), kind.table, call_type)?;
        Some(when(says("kind", &[kind.word]), narrowed))
    });
    json!({"allOf": Vec::from_iter(each)})
}

/// `inner` gets the definitions that the schema refers to.
fn of_table(table: &FieldTable, mut required: Value, inner: &mut Map<String, Value>) -> Value {
    let mut optional = json!({});
    for field in &table.fields {
        let schema = of_type(field.about, &field.value_type, inner);
        match &field.default {
            None => required[field.name] = schema,
            Some(Value::Null | Value::Array(_) | Value::Object(_)) => optional[field.name] = schema,
            Some(default) => optional[field.name] = schema.or(default.clone()),
        }
    }
    let constraints = Vec::from_iter(table.constraints.iter().filter_map(|it| {
        let about = format!("{} {}.", it.subject.field.name, it.why.as_ref()?);
        let premises = Vec::from_iter(it.when.iter().copied().map(of_premise));
        let schema = when(json!({"allOf": premises}), of_premise(!it.subject));
        Some(json!({"description": about}).with(schema))
    }));
    let schema = object(table.about, required, optional);
    if constraints.is_empty() { schema } else { schema.with(json!({"allOf": constraints})) }
}

fn of_type(about: &str, value_type: &ValueType, inner: &mut Map<String, Value>) -> Value {
    let either = |a, b| json!({"description": about, "anyOf": [a, b]});
    let count =
        |length: &std::ops::RangeInclusive<_>| *length.start() as u64..=*length.end() as u64;
    match value_type {
        ValueType::Whole(range) | ValueType::Duration(range) => whole(about, range.clone()),
        ValueType::Percent => {
            json!({"description": about, "type": "number", "minimum": 0, "maximum": 100})
        }
        ValueType::Flag => flag(about),
        ValueType::Word(all) => words(about, &Vec::from_iter(all.iter().map(|it| it.word))),
        ValueType::Name => name(about),
        ValueType::TimeZone => text(about, 2..=64)
            .with(json!({"pattern": "^[A-Za-z][A-Za-z0-9/_+-]*$", "examples": ["Europe/Berlin"]})),
        ValueType::RuleName => name("The name of another rule."),
        ValueType::Status(range) => whole("An HTTP status.", range.clone()),
        ValueType::Key => named("Key"),
        ValueType::WholeOrKey(range) => {
            either(whole("The same for every call.", range.clone()), named("Key"))
        }
        ValueType::Overrides => json!({
            "description": about,
            "type": "object",
            "maxProperties": MAX_ITEMS,
            "additionalProperties": whole("This value's threshold.", 0..=MAX_WHOLE),
        }),
        ValueType::Target(_) => either(named("WebTarget"), named("MethodTarget")),
        ValueType::List(length, item) => list(about, count(length), of_type(about, item, inner)),
        ValueType::OneOrList(length, item) => {
            let item = of_type(about, item, inner);
            either(item.clone(), list(about, count(length), item))
        }
        ValueType::Object(table) => {
            let schema = of_table(table, json!({}), inner);
            inner.insert(table.name.into(), schema);
            named(table.name)
        }
    }
}

fn of_premise(Premise { field, state, holds }: Premise) -> Value {
    let FieldSpec { name, default, .. } = field;
    let is_default = || json!({"properties": {*name: {"enum": [default, null]}}});
    let (schema, is_opposite) = match state {
        FieldState::Changed if default.as_ref().is_some_and(|it| !it.is_null()) => {
            (is_default(), true)
        }
        FieldState::Given | FieldState::Changed => {
            return if holds { has(name) } else { lacks(name) };
        }
        FieldState::Is(word) if default.as_ref().is_some_and(|it| it == word) => {
            (is_default(), false)
        }
        FieldState::Is(word) => (says(name, &[word]), false),
    };
    if holds == is_opposite { json!({"not": schema}) } else { schema }
}

/// None if `limit` and `call_type` make no difference to the value.
fn narrow(value_type: &ValueType, limit: &FieldTable, call_type: CallType) -> Option<Value> {
    match value_type {
        _ if value_type.why_unfit(limit, call_type).is_some() => Some(json!({"type": "null"})),
        ValueType::Target(_) => Some(or_null(named_for(call_type, "Target"))),
        ValueType::List(_, item) => Some(json!({"items": narrow(item, limit, call_type)?})),
        ValueType::Object(table) => {
            let fields = Map::from_iter(table.fields.iter().filter_map(|field| {
                Some((field.name.to_owned(), narrow(&field.value_type, limit, call_type)?))
            }));
            (!fields.is_empty()).then(|| json!({"properties": fields}))
        }
        _ => None,
    }
}
