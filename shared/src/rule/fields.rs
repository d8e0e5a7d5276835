//! Tables of fields. A limit states its fields once, with `fields!`. That gives its struct, its
//! reader and its JSON here, and the console makes its JSON Schema and its form from the table.

pub(super) mod declare;
pub(super) mod table;
pub(super) mod value;
pub(super) mod zone;

pub use table::{
    Alternative, Constraint, FieldSpec, FieldState, FieldTable, FormGroup, Premise, ValueType,
};
pub use zone::Zone;
