//! The check itself, on small crates.

use std::collections::BTreeMap;

use super::{Crate, faults};

/// The crate has the modules `a`, `b` and `c`. A file that is not given is empty.
fn check(layers: &[&str], files: &[(&str, &str)]) -> Vec<String> {
    let root = [("lib.rs", "mod a; mod b; mod c; pub use a::A;")];
    let files = BTreeMap::from_iter(root.iter().chain(files).copied());
    faults(&Crate::read(&|file| files.get(file).unwrap_or(&"").to_string()), layers)
}

#[test]
fn a_circle_is_found_however_its_import_is_written() {
    for import in [
        "use crate::a::A;",
        "use super::{a::{A as Other}};",
        "use crate::A;",
        "use crate::c::*; fn f(_: A) {}",
        "pub use crate::a::A; fn f(_: A) {}",
        "fn f() -> Vec<self::super::a::A> {}",
        "fn f() { assert!(matches!(x, crate::a::A)) }",
        "mod inline { use super::super::a::A; }",
        "#[cfg(not(test))] use crate::a::A;",
    ] {
        let a = ("a.rs", "use crate::b::B; pub struct A;");
        let faults = check(&["a b c"], &[a, ("b.rs", import), ("c.rs", "pub use crate::a::*;")]);
        let circle = "A circle:\n  a.rs imports B from b.rs\n  b.rs imports A from a.rs";
        assert_eq!(faults, [circle], "{import}");
    }
}

#[test]
fn a_circle_may_pass_through_several_folders() {
    let files = [
        ("a.rs", "mod x; pub mod y;"),
        ("a/x.rs", "use crate::b::B;"),
        ("b.rs", "use crate::c::C;"),
        ("c.rs", "use crate::a::y::Y;"),
    ];
    let circle = "A circle:\n  a/x.rs imports B from b.rs\n  b.rs imports C from c.rs\n  \
                  c.rs imports Y from a/y.rs";
    assert_eq!(check(&["a b c"], &files), [circle]);
}

#[test]
fn a_parent_and_its_child_may_not_import_from_each_other() {
    let child = ("a/x.rs", "use super::A;");
    let circle = "A circle:\n  a.rs imports f from a/x.rs\n  a/x.rs imports A from a.rs";
    assert_eq!(check(&["a b c"], &[("a.rs", "mod x; fn g() { x::f() }"), child]), [circle]);
    assert_eq!(check(&["a b c"], &[("a.rs", "mod x; pub use x::f; fn g() { x }"), child]), [""; 0]);
}

#[test]
fn unit_tests_may_import_anything() {
    let tests = "#[cfg(test)] mod tests { use crate::a::A; } #[cfg(test)] use crate::a::A;";
    assert_eq!(check(&["a", "b c"], &[("a.rs", "use crate::b::B;"), ("b.rs", tests)]), [""; 0]);
}

#[test]
fn an_import_may_not_run_up_the_layers() {
    let files = [("b.rs", "use crate::{A, c::C};")];
    assert_eq!(check(&["a", "b", "c"], &files), ["Up the layers: b.rs imports A from a.rs"]);
    assert_eq!(check(&["b", "a c"], &files), [""; 0]);
}

#[test]
fn the_layers_name_exactly_the_top_level_modules() {
    assert_eq!(check(&["a", "b d"], &[]), ["No layer holds c", "No module is called d"]);
}
