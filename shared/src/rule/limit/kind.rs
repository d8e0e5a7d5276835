//! What a kind of limit states beside its fields.

use crate::rule::fields::declare::HasFields;
use crate::rule::fields::table::FieldTable;
use crate::rule::read::Object;

/// A kind of limit, as the schema and the form see it.
pub struct LimitKind {
    /// The limit's `kind` in JSON.
    pub word: &'static str,
    /// Its name in the form.
    pub label: &'static str,
    /// The form's line of help while it is chosen.
    pub hint: &'static str,
    /// Its other fields.
    pub table: &'static FieldTable,
}

pub(super) trait Describe: HasFields {
    const LABEL: &str;
    const HINT: &str = "";
    /// Why machines cannot share it. None for a kind that has a `scope` field.
    const WHY_NOT_SHARED: Option<&str>;

    /// A clause of the rule's sentence, in lower case. It speaks of the rule's calls as `counted`
    /// after a number, and otherwise as `them`.
    ///
    /// Name every field in a pattern without `..`, so that a new one cannot be left out.
    fn in_words(&self, counted: &str, them: &str) -> String;

    /// Refuses what a table's constraints cannot state, such as one number being over another.
    fn check(&self, _: &Object) {}
}
