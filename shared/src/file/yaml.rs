//! YAML, read by the rules of 1.2: `no` and `012` are text.

use std::{fmt, thread};

use serde::Serialize;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Number;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, Options, Spanned, UserMessageFormatter};

use super::MAX_FILE_BYTES;
use super::fault::Faults;
use super::tree::{MAX_DEPTH, MAX_VALUES, Shape, TOO_DEEP, TOO_MANY, Tree};

/// Unoptimised, the parser needs more for the deepest file than a thread has by default.
const STACK_BYTES: usize = 32 << 20;
const TOO_ALIASED: &str = "has aliases that expand too far; use fewer, or nest them less";

pub(super) fn parse(text: &str) -> Result<Tree, Faults> {
    let parse = || serde_saphyr::from_str_with_options(text, options(text)).map_err(malformed);
    let parsed = thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, parse).ok()?.join().ok()
    });
    parsed.unwrap_or_else(|| Err(Faults::fatal(None, "could not be read just now; try again")))
}

pub(super) fn write(document: &impl Serialize) -> String {
    // Folding would let one changed word move every line of a description.
    let options = serde_saphyr::ser_options! {
        compact_list_indent: false,
        prefer_block_scalars: false,
    };
    // The writer takes every JSON value. Were that to change, JSON is YAML too.
    serde_saphyr::to_string_with_options(document, options)
        .unwrap_or_else(|_| super::json::write(document))
}

fn options(text: &str) -> Options {
    // In step with the file, so that a few lines cannot cost as much as the largest file.
    let repeated = (text.len() * 4).clamp(50_000, MAX_VALUES);
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            // Each `Spanned` is charged as a level of its own.
            max_depth: 2 * MAX_DEPTH + 1,
            // The scanner reads 1,024 characters ahead, and must not trip before `max_depth`.
            flow_nesting_limit: 2_048,
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            max_total_scalar_bytes: 2 * MAX_FILE_BYTES,
            max_aliases: MAX_VALUES,
            max_merge_keys: MAX_VALUES,
            // Thousands of rules may well share one anchor.
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: repeated },
        // The tree reports them all, with their paths.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        null_as_string: true,
        reject_unsupported_tags: true,
        with_snippet: false,
    }
}

fn malformed(error: Error) -> Faults {
    let line = error.location().map(|at| at.line() as usize).filter(|line| *line > 0);
    let why = match (error.budget_breach(), error.original_error()) {
        (Some(BudgetBreach::Depth { .. }), _) => TOO_DEEP,
        (Some(BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. }), _) => TOO_MANY,
        (Some(_), _) | (_, Error::AliasReplayLimitExceeded { .. }) => TOO_ALIASED,
        (_, Error::MultipleDocuments { .. }) => {
            "holds more than one YAML document; keep all rules in one list"
        }
        (_, cause) => {
            let said = cause.render_with_formatter(&UserMessageFormatter);
            let fix = if said.contains("flow") {
                "; within brackets, quote text that holds any of {}[],"
            } else if said.contains("tabs") {
                "; indent with spaces"
            } else if said.contains("anchor or alias") {
                "; quote text that starts with * or &"
            } else {
                ""
            };
            &format!("is not valid YAML: {said}{fix}")
        }
    };
    Faults::fatal(line, why)
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: mut shape, defined: at, .. } = Spanned::deserialize(deserializer)?;
        if let Shape::Number(_, span) | Shape::Flag(_, span) = &mut shape
            && let Some((start, length)) = at.span().byte_offset().zip(at.span().byte_len())
        {
            *span = start as u32..(start + length) as u32;
        }
        Ok(Self { line: (at.line() as usize).max(1), shape })
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

macro_rules! scalars {
    ($($visit:ident($value:ident: $type:ty) => $shape:expr,)*) => {
        $(fn $visit<E: de::Error>(self, $value: $type) -> Result<Shape, E> {
            Ok($shape)
        })*
    };
}

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text in quotes, or a smaller number")
    }

    scalars! {
        visit_bool(flag: bool) => Shape::Flag(flag, 0..0),
        visit_i64(whole: i64) => Shape::Number(whole.into(), 0..0),
        visit_u64(whole: u64) => Shape::Number(whole.into(), 0..0),
        visit_f64(real: f64) => Number::from_f64(real).map_or(Shape::Null, |it| Shape::Number(it, 0..0)),
        visit_str(text: &str) => Shape::Text(text.into()),
    }

    fn visit_unit<E: de::Error>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Shape, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Shape::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Shape, A::Error> {
        let mut fields = Vec::new();
        while let Some(name) = map.next_key::<Spanned<String>>()? {
            let line = name.defined.line() as usize;
            fields.push((name.value.into(), Tree { line, ..map.next_value()? }));
        }
        Ok(Shape::Fields(fields.into()))
    }
}
