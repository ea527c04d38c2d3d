//! Python's frames, on each version, compared with what Python itself says of them.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use vramtrace_format::{Chunk, Event, Module};
use vramtrace_sites::{Catalog, WholeStack};

use super::support::*;
use crate::support::*;

const SCRIPT: &str = "conformance/frameworks/python_stacks.py";

fn command(version: &str, scenario: &str) -> String {
    format!("'{}/python-{version}/bin/python' '{REPOSITORY}/{SCRIPT}' {scenario}", frameworks())
}

/// The size and the Python frames of each allocation that differs in either.
fn recorded_stacks(lab: &Lab) -> Vec<(String, Value)> {
    let mut catalog = Catalog::default();
    for chunk in lab.chunks("run.vram") {
        match chunk {
            Chunk::Definitions(definitions) => catalog.define(definitions),
            Chunk::Names(names) => catalog.add_names(names.addresses),
            _ => {}
        }
    }
    let stack_of = |id| {
        let frames = WholeStack::of(&catalog, id).frames.into_iter();
        let own =
            frames.filter(|frame| catalog.module(frame.module).is_some_and(|it| it.path == Module::PYTHON));
        own.flat_map(|frame| catalog.locations(frame))
            .map(|at| json!([at.path, at.line, at.function]))
            .collect()
    };
    let calls = lab.events("run.vram").into_iter().filter_map(|event| match event {
        Event::Allocation(call) if matches!(call.place, vramtrace_format::Place::Device(_)) => Some(call),
        _ => None,
    });
    let distinct = BTreeSet::from_iter(calls.map(|call| (call.size, call.stack)));
    distinct.into_iter().map(|(size, stack)| (size.0.to_string(), stack_of(stack))).collect()
}

fn check_stacks(version: &str) {
    let lab = Lab::new();
    lab.record(&command(version, "stacks")).succeeded();
    let (ours, pythons) = (recorded_stacks(&lab), truth(&lab));
    assert!(ours.len() > 2000 && ours.len() == pythons.as_object().unwrap().len(), "{}", ours.len());
    for (size, stack) in &ours {
        assert_eq!(*stack, pythons[size], "the block of {size} bytes");
    }
}

fn check_shutdown(version: &str) {
    let lab = Lab::new();
    lab.compile("churn_in_c.c", "churn_in_c.so", "-shared -fPIC");
    for _ in 0..5 {
        // Python's debug allocator overwrites what it frees.
        lab.sh("rm -f run.vram").succeeded();
        lab.record(&format!("env PYTHONMALLOC=debug {}", command(version, "daemons"))).succeeded();
        let stacks = recorded_stacks(&lab);
        let whole =
            Vec::from_iter(stacks.iter().map(|(_, stack)| list(stack)).filter(|stack| !stack.is_empty()));
        assert!(!whole.is_empty());
        for stack in whole {
            let churning = stack.iter().filter(|frame| frame[2] == "churn").count();
            assert_eq!(json!([stack[0][1], churning]), json!([line_of(SCRIPT, "daemon"), 301]));
        }
    }
}

fn check_workers(version: &str) {
    let lab = Lab::new();
    lab.record(&command(version, "workers")).succeeded();
    assert_eq!(lab.snapshots().len(), 3);
    for file in lab.snapshots() {
        let report = lab.report(&file);
        let held = &report["devices"][0]["live_sites"][0];
        assert_eq!(
            json!([report["complete"], held["count"], held["line"]]),
            json!([true, 10, line_of(SCRIPT, "call")])
        );
    }
}

macro_rules! versions {
    ($($name:ident: $version:literal,)*) => {$(
        #[test]
        #[ignore = "needs this Python: the conformance suite runs it"]
        fn $name() {
            check_stacks($version);
            check_shutdown($version);
            check_workers($version);
        }
    )*};
}

versions! {
    python_3_9: "3.9",
    python_3_10: "3.10",
    python_3_11: "3.11",
    python_3_12: "3.12",
    python_3_13: "3.13",
    python_3_14: "3.14",
}

#[test]
#[ignore = "needs this Python: the conformance suite runs it"]
fn an_unknown_version_gets_no_python_frames_and_says_so() {
    let lab = Lab::new();
    let python = format!("{}/python-3.13", frameworks());
    // The same interpreter, with another number in the text that `Py_GetVersion` is made from.
    let mut binary = std::fs::read(format!("{python}/bin/python")).unwrap();
    let version = lab.sh(&format!("'{python}/bin/python' -V")).succeeded().stdout.replace("Python ", "");
    let text = format!("{}\0", version.trim());
    let at = binary.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
    binary[at + 2] = b'9';
    lab.write("python", binary);
    lab.sh("chmod +x python").succeeded();
    lab.record(&format!("env PYTHONHOME='{python}' ./python '{REPOSITORY}/{SCRIPT}' worker")).succeeded();
    let stacks = recorded_stacks(&lab);
    assert_eq!(Vec::from_iter(stacks.into_iter().map(|(_, stack)| stack)), vec![json!([]); 10]);
    assert!(lab.text("run.vram").contains("Python 3.93"));
}
