//! No two modules of a crate may import each other, directly or by way of others.

mod circles;
mod modules;

use std::fs;
use std::path::Path;

use vramtrace_tests::REPOSITORY;

use modules::Crate;

#[track_caller]
fn assert_imports_run_one_way(name: &str) {
    let crates = Path::new(REPOSITORY).join("crates");
    let imports = Crate::read(&crates.join(name).join("src/lib.rs")).imports();
    let circles = circles::find(&imports);
    assert!(circles.is_empty(), "modules of {name} import each other:\n\n{}", circles.join("\n\n"));
}

#[test]
fn analysis() {
    assert_imports_run_one_way("analysis");
}

#[test]
fn recorder() {
    assert_imports_run_one_way("recorder");
}

#[test]
fn attach() {
    assert_imports_run_one_way("attach");
}

#[test]
fn export() {
    assert_imports_run_one_way("export");
}

#[test]
fn tally() {
    assert_imports_run_one_way("tally");
}

#[test]
fn render() {
    assert_imports_run_one_way("render");
}

#[test]
fn store() {
    assert_imports_run_one_way("store");
}

#[test]
fn vramtrace() {
    assert_imports_run_one_way("vramtrace");
}

#[test]
fn self_test() {
    assert_imports_run_one_way("self-test");
}

#[test]
fn watch() {
    assert_imports_run_one_way("watch");
}

/// The first line of each circle's description, in a crate whose `lib.rs` is `source`.
fn circles_in(source: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("in_file")).unwrap();
    fs::write(folder.path().join("in_file.rs"), "mod inner;").unwrap();
    fs::write(folder.path().join("in_file/inner.rs"), "use crate::a::A;").unwrap();
    fs::write(folder.path().join("lib.rs"), source).unwrap();
    let circles = circles::find(&Crate::read(&folder.path().join("lib.rs")).imports());
    circles.iter().map(|circle| circle.lines().next().unwrap().to_owned()).collect()
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    for (source, modules) in [
        ("mod a { use crate::b::B; } mod b { use super::a::A; }", "a, b"),
        ("mod a { use crate::b::B; } mod b { use crate::c; } mod c { fn f() { crate::a::f() } }", "a, b, c"),
        (
            "mod a { use crate::B; } mod b { use crate::{c::C, Z}; } mod c {} pub use {a::A as Z, b::B};",
            "a, b",
        ),
        ("mod a { use crate::B; } mod b { pub struct B(crate::a::A); } pub use b::*;", "a, b"),
        ("mod a { fn f() { use crate::{b::{B}}; } } mod b { fn f() { m!(crate::a::A) } }", "a, b"),
        ("mod a { use super::*; fn f(_: b::B) {} } mod b { pub use crate::a::A; }", "a, b"),
        ("mod a { mod x { use crate::b::y::Y; } } mod b { mod y {} mod z { use crate::a::A; } }", "a, b"),
        ("mod a { mod x { use super::y::Y; } mod y { use super::x::X; } }", "a::x, a::y"),
        ("mod a { mod x { use super::A; } pub use x::X; struct A(X); }", "a, a::x"),
        ("mod in_file; mod a { use crate::in_file::F; }", "a, in_file"),
    ] {
        assert_eq!(circles_in(source), [modules], "{source}");
    }
}

#[test]
fn declaring_re_exporting_and_testing_are_not_importing() {
    for source in [
        "mod a { mod x { use super::A; } pub use x::X; struct A; }",
        "mod a { use crate::B; } mod b { struct B; } pub use {a::A, b::B};",
        "mod a { use crate::b::B; } mod b { #[cfg(test)] mod tests { use crate::a::A; } }",
        "mod a { use crate::b::B; } mod b { /** [`crate::a::A`] */ pub(crate) fn f(a: other::a::A) {} }",
    ] {
        assert_eq!(circles_in(source), [""; 0], "{source}");
    }
}
