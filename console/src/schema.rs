//! The JSON Schema of rules, which the OpenAPI document and the schema of a rules file share.
//!
//! It keeps to keywords that mean the same in draft 7, which editors know best, and in OpenAPI 3.1.
//! Limits come from the tables that the reader uses. Tests hold the rest to the reader.

mod actions;
mod calls;
mod limits;
mod parts;
mod rules;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use self::parts::{IN_OPENAPI, Refine, fields, words};

/// Declares names for `#[schema(value_type = …)]`. [`define_in`] gives them their meaning.
macro_rules! names {
    ($($name:ident),*) => {$(
        #[derive(utoipa::ToSchema)]
        pub(crate) struct $name {}
    )*};
}
names!(Rule, Action, RulesFile, LabelSetting, Call, SwitchState);

/// The schema of a rules file, which stands alone.
pub(crate) fn of_rules_file() -> Value {
    let mut definitions = fields(of_rules());
    let head = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Tidegate rules file",
    });
    let mut schema = head.with(definitions.shift_remove("RulesFile").unwrap_or_default());
    schema["definitions"] = definitions.into();
    move_references(&mut schema);
    schema
}

/// Adds the definitions to an OpenAPI document.
pub(crate) fn define_in(document: &mut Value) {
    let schemas = &mut document["components"]["schemas"];
    *schemas = schemas.take().with(of_rules()).with(json!({
        "Call": calls::call(),
        "SwitchState": words("The switch over all of an app's rules.", &["on", "monitor", "off"]),
    }));
}

fn of_rules() -> Value {
    rules::definitions().with(limits::definitions()).with(actions::definitions())
}

fn move_references(schema: &mut Value) {
    match schema {
        Value::String(text) => *text = text.replace(IN_OPENAPI, "#/definitions/"),
        Value::Array(items) => items.iter_mut().for_each(move_references),
        Value::Object(fields) => fields.values_mut().for_each(move_references),
        _ => {}
    }
}
