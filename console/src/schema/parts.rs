//! The pieces that schemas are written in.

use std::ops::RangeInclusive;

use serde_json::{Map, Value, json};
pub use tidegate_shared::rule::MAX_WHOLE;
use tidegate_shared::rule::{self, CallType};

/// Where a definition refers to another.
pub const IN_OPENAPI: &str = "#/components/schemas/";
pub const MAX_ITEMS: u64 = rule::MAX_ITEMS as u64;

/// An object with no other fields. As in the reader, an optional field may be null.
pub fn object(about: &str, required: Value, optional: Value) -> Value {
    let mut properties = fields(required);
    let required = Vec::from_iter(properties.keys().cloned());
    properties.extend(fields(optional).into_iter().map(|(name, schema)| (name, or_null(schema))));
    json!({
        "description": about,
        "type": "object",
        "required": required,
        "properties": properties,
        "additionalProperties": false,
    })
}

pub fn or_null(mut schema: Value) -> Value {
    if let Some(single) = schema["type"].as_str() {
        schema["type"] = json!([single, "null"]);
        if let Some(words) = schema.get_mut("enum").and_then(Value::as_array_mut) {
            words.push(Value::Null);
        }
        schema
    } else if let Some(choices) = schema.get_mut("anyOf").and_then(Value::as_array_mut) {
        choices.push(json!({"type": "null"}));
        schema
    } else if schema.get("$ref").is_some() {
        json!({"anyOf": [schema, {"type": "null"}]})
    } else {
        schema
    }
}

pub fn named(definition: &str) -> Value {
    json!({"$ref": format!("{IN_OPENAPI}{definition}")})
}

/// Refers to a definition that each type of rule has, as in `WebTarget`.
pub fn named_for(call_type: CallType, definition: &str) -> Value {
    match call_type {
        CallType::Web => named(&format!("Web{definition}")),
        CallType::Method => named(&format!("Method{definition}")),
    }
}

pub fn one_of(about: &str, definitions: &[&str]) -> Value {
    json!({"description": about, "oneOf": Vec::from_iter(definitions.iter().map(|it| named(it)))})
}

pub fn text(about: &str, length: RangeInclusive<u64>) -> Value {
    json!({"description": about, "type": "string", "minLength": length.start(), "maxLength": length.end()})
}

pub fn name(about: &str) -> Value {
    text(about, 1..=128)
}

pub fn words(about: &str, words: &[&str]) -> Value {
    json!({"description": about, "type": "string", "enum": words})
}

/// [`words`] of which the first is the default.
pub fn choice(about: &str, choices: &[&str]) -> Value {
    words(about, choices).or(choices.first().copied())
}

pub fn whole(about: &str, range: RangeInclusive<u64>) -> Value {
    json!({"description": about, "type": "integer", "minimum": range.start(), "maximum": range.end()})
}

pub fn flag(about: &str) -> Value {
    json!({"description": about, "type": "boolean", "default": false})
}

pub fn list(about: &str, length: RangeInclusive<u64>, items: Value) -> Value {
    json!({"description": about, "type": "array", "minItems": length.start(), "maxItems": length.end(), "items": items})
}

/// Holds for an object in which `field` is there, and not null.
pub fn has(field: &str) -> Value {
    json!({"required": [field], "properties": {field: {"not": {"type": "null"}}}})
}

pub fn lacks(field: &str) -> Value {
    json!({"properties": {field: {"type": "null"}}})
}

/// Holds for an object whose `field` is one of `words`.
pub fn says(field: &str, words: &[&str]) -> Value {
    json!({"required": [field], "properties": {field: {"enum": words}}})
}

pub fn when(condition: Value, consequence: Value) -> Value {
    json!({"if": condition, "then": consequence})
}

pub fn fields(object: Value) -> Map<String, Value> {
    if let Value::Object(fields) = object { fields } else { Map::new() }
}

pub trait Refine: Into<Value> {
    /// With the fields of another object too.
    fn with(self, more: Value) -> Value {
        fields(self.into()).into_iter().chain(fields(more)).collect()
    }

    /// With a default.
    fn or(self, default: impl Into<Value>) -> Value {
        self.with(json!({"default": default.into()}))
    }
}

impl Refine for Value {}
