//! The pieces that schemas are written in.

use std::ops::RangeInclusive;

use serde_json::{Map, Value, json};
use tidegate_shared::rule;
pub use tidegate_shared::rule::MAX_WHOLE;

/// Where a definition refers to another.
pub const IN_OPENAPI: &str = "#/components/schemas/";
pub const MAX_ITEMS: u64 = rule::MAX_ITEMS as u64;
pub const DAY: u64 = 86_400_000;

pub type Fields<'a> = &'a [(&'a str, Value)];
pub type Definitions = Vec<(&'static str, Value)>;

/// An object with no other fields. As in the reader, an optional field may be null.
pub fn object(about: &str, required: Fields, optional: Fields) -> Value {
    let optional = optional.iter().map(|(name, schema)| (*name, or_null(schema.clone())));
    let fields = required.iter().cloned().chain(optional);
    let properties: Map<_, _> = fields.map(|(name, it)| (name.to_owned(), it)).collect();
    json!({
        "description": about,
        "type": "object",
        "required": Vec::from_iter(required.iter().map(|(name, _)| name)),
        "properties": properties,
        "additionalProperties": false,
    })
}

/// An [`object`] that is told from its fellows by its `kind`.
pub fn kind(word: &str, about: &str, required: Fields, optional: Fields) -> Value {
    object(about, &[&[("kind", words(about, &[word]))], required].concat(), optional)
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

pub fn merge(schema: &mut Value, keywords: Value) {
    if let (Some(schema), Value::Object(keywords)) = (schema.as_object_mut(), keywords) {
        schema.extend(keywords);
    }
}

pub trait Refine: Sized {
    /// With more keywords.
    fn with(self, keywords: Value) -> Value;

    /// With a default.
    fn or(self, default: impl Into<Value>) -> Value {
        self.with(json!({"default": default.into()}))
    }
}

impl Refine for Value {
    fn with(mut self, keywords: Value) -> Value {
        merge(&mut self, keywords);
        self
    }
}
