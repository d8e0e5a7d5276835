//! Finds a field in JSON text. It builds no tree, which could take 60 times the text's size, and
//! would keep only one value of a repeated name.

use std::fmt::{self, Write};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Fault;
use super::field::{Distinct, Field, Fields};
use super::number;

/// Every value at the end of `steps`.
pub(super) fn find(text: &str, steps: &[String]) -> Result<Fields<'static>, Fault> {
    let mut found = Distinct::default();
    let root = serde_json::from_str(text).map_err(|_| Fault::Malformed)?;
    descend(root, steps, &mut found)?;
    Ok(found.into())
}

/// The same in one item of a list. Any other JSON stands for a list of itself.
pub(super) fn find_in_item(
    text: &str,
    index: i64,
    steps: &[String],
) -> Result<Fields<'static>, Fault> {
    match text.trim_start().starts_with('[') {
        true => find(text, &[&[index.to_string()], steps].concat()),
        false if text.is_empty() => Ok(Fields::new()),
        false => find(text, steps).map(|it| if let 0 | -1 = index { it } else { Fields::new() }),
    }
}

fn descend(value: &RawValue, steps: &[String], found: &mut Distinct) -> Result<(), Fault> {
    let Some((step, steps)) = steps.split_first() else {
        return field(value)?.map_or(Ok(()), |field| found.add(field));
    };
    if value.get().starts_with('{') {
        return each_member(value, |name, member| match name == step {
            true => descend(member, steps, found),
            false => Ok(()),
        });
    }
    let (true, Ok(mut index)) = (value.get().starts_with('['), step.parse::<i64>()) else {
        return Ok(());
    };
    if index < 0 {
        each_member(value, |_, _| {
            index += 1;
            Ok(())
        })?;
    }
    let mut position = 0..;
    each_member(value, |_, item| match position.next() == Some(index) {
        true => descend(item, steps, found),
        false => Ok(()),
    })
}

fn field(value: &RawValue) -> Result<Option<Field<'static>>, Fault> {
    let mut json = serde_json::Deserializer::from_str(value.get());
    let text = match value.get().as_bytes().first() {
        Some(b'n') => return Ok(None),
        Some(b'-' | b'0'..=b'9') => {
            return Ok(Some(Field::Number(number::plain(value.get()).into_owned().into())));
        }
        Some(b'"') => {
            let mut text = String::new();
            Lossy(&mut text).deserialize(&mut json).map(|()| text)
        }
        _ => compact(&mut json),
    };
    text.map(|text| Some(Field::Text(text.into()))).map_err(|_| Fault::Malformed)
}

/// JSON with no spaces, and one spelling of each string and number.
pub(super) fn compact<'de, D: Deserializer<'de>>(json: D) -> Result<String, D::Error> {
    let mut text = String::new();
    Compact(&mut text, "").deserialize(json).map(|()| text)
}

/// Visits an object's members, or a list's items, which have no name.
fn each_member<'j>(
    value: &'j RawValue,
    mut visit: impl FnMut(&str, &'j RawValue) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut fault = Fault::Malformed;
    let visit = |name: &str, member| visit(name, member).map_err(|why| fault = why).is_ok();
    let walked = serde_json::Deserializer::from_str(value.get()).deserialize_any(Members(visit));
    walked.map_err(|_| fault)
}

/// Stops once its function returns false.
struct Members<F>(F);

impl<'j, F: FnMut(&str, &'j RawValue) -> bool> Visitor<'j> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_map<A: MapAccess<'j>>(mut self, mut members: A) -> Result<(), A::Error> {
        let mut name = String::new();
        while members.next_key_seed(Lossy(&mut name))?.is_some() {
            if !self.0(&name, members.next_value()?) {
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'j>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            if !self.0("", item) {
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

/// Reads a string, even one with half of a surrogate pair, which JavaScript allows.
struct Lossy<'a>(&'a mut String);

impl<'de> DeserializeSeed<'de> for Lossy<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Lossy<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<(), E> {
        self.0.clear();
        self.0.push_str(&String::from_utf8_lossy(bytes));
        Ok(())
    }
}

/// Appends a separator and then a value.
struct Compact<'a>(&'a mut String, &'static str);

impl<'de> DeserializeSeed<'de> for Compact<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        self.0.push_str(self.1);
        json.deserialize_any(self)
    }
}

impl Compact<'_> {
    fn write<E: de::Error>(self, value: impl fmt::Display) -> Result<(), E> {
        write!(self.0, "{value}").map_err(E::custom)
    }
}

impl<'de> Visitor<'de> for Compact<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.write("null")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.write(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.write(value)
    }

    /// Without their exponents, a list of extreme numbers would grow 50-fold.
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        match value.fract() == 0.0 && value.abs() < 1e19 {
            true => self.write(number::of_float(value)),
            false => self.write(serde_json::Value::from(value)),
        }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.write(serde_json::Value::from(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push('[');
        let mut separator = "";
        while items.next_element_seed(Compact(self.0, separator))?.is_some() {
            separator = ",";
        }
        self.write(']')
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.0.push('{');
        let mut separator = "";
        while members.next_key_seed(Compact(self.0, separator))?.is_some() {
            members.next_value_seed(Compact(self.0, ":"))?;
            separator = ",";
        }
        self.write('}')
    }
}
