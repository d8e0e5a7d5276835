//! The `fields!` macro, and the words that a table is written in.

use serde::Serialize;
use serde_json::{Map, Value, json};

pub use super::table::{Alternative, ValueType};
use super::table::{Constraint, FieldSpec, FieldState, FieldTable, FormGroup, Premise};
pub use super::value::*;
use crate::rule::read::{Mistaken, Node, Object, Word};

/// Declares a struct and its table. Under `form` and `constraints`, each field's name stands for
/// the field, and `form` must use every one exactly once.
///
/// Errors name the fields in their order, but for any under `read_first`. Under `mistaken` are
/// names that people take for fields, with what to write instead.
macro_rules! fields {
    (
        $(#[doc = $about:literal])+
        pub struct $name:ident {$(
            $(#[doc = $doc:literal])+
            $field:ident: $type:ty as $label:literal = $typed:expr,
        )+}
        form: $form:expr,
        $(constraints: $constraints:expr,)?
        $(read_first: [$($first:ident),+],)?
        $(mistaken: [$($($wrong:ident)|+ => $advice:expr,)+],)?
    ) => {
        $(#[doc = $about])+
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name {$(
            $(#[doc = $doc])+
            pub $field: $type,
        )+}

        const _: () = {
            use std::sync::LazyLock;

            use serde_json::{Map, Value};
            use $crate::rule::fields::table::FieldTable;
            use $crate::rule::read::Object;

            struct Typed {$($field: TypedField<$type>,)+}

            static TYPED: LazyLock<Typed> = LazyLock::new(|| Typed {$(
                $field: $typed.named(stringify!($field), concat!($($doc),+), $label),
            )+});

            static TABLE: LazyLock<FieldTable> = LazyLock::new(|| {
                #[deny(unused_variables, reason = "give the field a place under `form`")]
                let form = {
                    $(let $field = Unplaced(&TYPED.$field.spec);)+
                    $form.into()
                };
                #[allow(unused_variables)]
                let Typed { $($field),+ } = &*TYPED;
                FieldTable {
                    name: stringify!($name),
                    about: concat!($($about),+).trim(),
                    fields: vec![$(&$field.spec),+],
                    form,
                    constraints: std::iter::empty()$(.chain($constraints))?.collect(),
                }
            });

            impl HasFields for $name {
                const READ_FIRST: &[&str] = &[$($(stringify!($first)),+)?];
                const MISTAKEN: $crate::rule::read::Mistaken =
                    &[$($((&[$(stringify!($wrong)),+], $advice)),+)?];

                fn table() -> &'static FieldTable {
                    &TABLE
                }

                fn defaults() -> Self {
                    Self { $($field: TYPED.$field.default.clone()),+ }
                }

                fn read_field(&mut self, name: &str, object: &Object, context: &LimitContext) -> bool {
                    $(name == stringify!($field) && TYPED.$field.read(&mut self.$field, object, context))||+
                }

                fn to_map(&self) -> Map<String, Value> {
                    [$(TYPED.$field.entry(&self.$field)),+].into_iter().flatten().collect()
                }

                fn mention<'a>(&'a self, found: &mut Mentions<'a>) {
                    $((TYPED.$field.mention)(&self.$field, found);)+
                }
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    self.to_map().serialize(serializer)
                }
            }
        };
    };
}
pub(in crate::rule) use fields;

/// A struct that `fields!` has declared.
pub trait HasFields: Sized + 'static {
    const READ_FIRST: &[&str];
    const MISTAKEN: Mistaken;

    fn table() -> &'static FieldTable;

    fn defaults() -> Self;

    /// False if the field has a fault, which leaves it at its default.
    fn read_field(&mut self, name: &str, object: &Object, context: &LimitContext) -> bool;

    /// The fields that are not at their default.
    fn to_map(&self) -> Map<String, Value>;

    fn mention<'a>(&'a self, found: &mut Mentions<'a>);

    /// Notes every fault in `object`. The result is of use only if there was none.
    fn read(object: &Object, context: &LimitContext) -> Self {
        object.advise_on(Self::MISTAKEN);
        let (table, mut read) = (Self::table(), Self::defaults());
        let others =
            table.fields.iter().map(|it| it.name).filter(|it| !Self::READ_FIRST.contains(it));
        let names = Self::READ_FIRST.iter().copied().chain(others);
        let faulty = Vec::from_iter(names.filter(|name| !read.read_field(name, object, context)));
        let written = read.to_map();
        // Nothing follows from a value that could not be read.
        let is_true = |&Premise { field, state, holds }: &Premise| {
            let value = written.get(field.name).or(field.default.as_ref());
            match state {
                FieldState::Given => object.has(field.name) == holds,
                _ if faulty.contains(&field.name) => false,
                FieldState::Changed => (value != field.default.as_ref()) == holds,
                FieldState::Is(word) => value.is_some_and(|value| value == word) == holds,
            }
        };
        for Constraint { subject, when, why, .. } in &table.constraints {
            if let Some(why) = why.as_ref().filter(|_| is_true(subject) && when.iter().all(is_true))
            {
                object.refuse(subject.field.name, why);
            }
        }
        read
    }
}

pub fn object<T: HasFields>() -> ValueReader<T> {
    let reader = ValueReader::new(ValueType::Object(T::table()), |node, context| {
        node.object(|object| Some(T::read(object, context)))
    });
    reader.mentioning(T::mention)
}

/// A [`FieldSpec`], and how to read and write its value as a `T`.
pub struct TypedField<T> {
    pub spec: FieldSpec,
    pub default: T,
    pub mention: Box<Mention<T>>,
    read: Box<Read<T>>,
    is_always_written: bool,
}

/// Each of these makes a field, by saying what leaving it out means.
impl<T: Serialize + 'static> ValueReader<T> {
    pub fn or(self, default: T) -> TypedField<T> {
        let Self { value_type, read, mention } = self;
        let spec = FieldSpec {
            name: "",
            about: "",
            label: "",
            value_type,
            default: Some(json!(default)),
            is_threshold: false,
            example: "",
            hint: "",
            topic: "",
            suits_web: false,
        };
        TypedField { spec, default, mention, read, is_always_written: false }
    }

    pub fn or_default(self) -> TypedField<T>
    where
        T: Default,
    {
        self.or(T::default())
    }

    pub fn optional(self) -> TypedField<Option<T>> {
        let Self { value_type, read, mention } = self;
        ValueReader::new(value_type, move |node, context| read(node, context).map(Some))
            .mentioning(move |value, found| value.iter().for_each(|value| mention(value, found)))
            .or(None)
    }

    pub fn required(self) -> TypedField<T>
    where
        T: Default,
    {
        let mut field = self.or_default().always_written();
        field.spec.default = None;
        field
    }
}

/// [`FieldSpec`] says what each setting means.
impl<T> TypedField<T> {
    pub fn threshold(mut self) -> Self {
        self.spec.is_threshold = true;
        self
    }

    pub fn example(mut self, example: &'static str) -> Self {
        self.spec.example = example;
        self
    }

    pub fn hint(mut self, hint: &'static str) -> Self {
        self.spec.hint = hint;
        self
    }

    pub fn topic(mut self, topic: &'static str) -> Self {
        self.spec.topic = topic;
        self
    }

    pub fn suits_web(mut self) -> Self {
        self.spec.suits_web = true;
        self
    }

    /// Even at its default.
    pub fn always_written(self) -> Self {
        Self { is_always_written: true, ..self }
    }

    pub fn named(self, name: &'static str, about: &'static str, label: &'static str) -> Self {
        Self { spec: FieldSpec { name, about: about.trim(), label, ..self.spec }, ..self }
    }

    pub fn read(&self, slot: &mut T, object: &Object, context: &LimitContext) -> bool {
        let FieldSpec { name, value_type, default, .. } = &self.spec;
        let unfit = value_type.why_unfit(context.table, context.rule.call_type);
        let read =
            |node: &Node| unfit.map_or_else(|| (self.read)(node, context), |why| node.fail(why));
        let value = match default {
            Some(_) => object.optional(name, read),
            None => object.required(name, read),
        };
        value.map(|value| *slot = value).is_some() || (default.is_some() && !object.has(name))
    }

    pub fn entry(&self, value: &T) -> Option<(String, Value)>
    where
        T: PartialEq + Serialize,
    {
        let json = (self.is_always_written || *value != self.default).then(|| json!(value))?;
        let json = match (&self.spec.value_type, json) {
            (ValueType::OneOrList(..), Value::Array(mut items)) if items.len() == 1 => {
                items.remove(0)
            }
            (_, json) => json,
        };
        Some((self.spec.name.to_owned(), json))
    }

    pub fn given(&'static self) -> Premise {
        Premise { field: &self.spec, state: FieldState::Given, holds: true }
    }

    pub fn changed(&'static self) -> Premise {
        Premise { state: FieldState::Changed, ..self.given() }
    }

    pub fn is(&'static self, value: T) -> Premise
    where
        T: Word,
    {
        Premise { state: FieldState::Is(value.word()), ..self.given() }
    }
}

/// `subject` is an error while all of `when` hold.
pub fn refuse<const N: usize>(subject: Premise, when: [Premise; N], why: &str) -> Constraint {
    Constraint { why: Some(why.to_owned()), ..ignore(subject, when) }
}

/// `subject` does nothing while all of `when` hold, so the form does not ask for it.
pub fn ignore<const N: usize>(subject: Premise, when: [Premise; N]) -> Constraint {
    Constraint { subject, when: when.into(), why: None, sets_aside: false }
}

impl Constraint {
    pub(in crate::rule) fn set_aside(self) -> Self {
        Self { sets_aside: true, ..self }
    }
}

/// A field that has no place in the form yet. Giving it one uses it up.
pub struct Unplaced(pub &'static FieldSpec);

/// Fields that are always in view.
pub fn row<const N: usize>(fields: [Unplaced; N]) -> FormGroup {
    FormGroup { fold: None, rows: Vec::new() }.row(fields)
}

pub fn fold<const N: usize>(
    id: &'static str,
    title: &'static str,
    fields: [Unplaced; N],
) -> FormGroup {
    FormGroup { fold: Some((id, title)), ..row(fields) }
}

/// A fold for one field that has parts, under its own name and label.
pub fn own_fold(field: Unplaced) -> FormGroup {
    fold(field.0.name, field.0.label, [field])
}

impl FormGroup {
    pub(in crate::rule) fn row<const N: usize>(mut self, fields: [Unplaced; N]) -> Self {
        self.rows.push(fields.map(|field| field.0).into());
        self
    }
}
