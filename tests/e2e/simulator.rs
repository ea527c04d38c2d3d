//! The simulator, as programs meet it.

use std::collections::HashMap;

use object::{Object, ObjectSymbol};

use crate::support::*;

#[test]
fn every_export_has_an_address_of_its_own() {
    let bytes = std::fs::read(format!("{}/libcuda.so.1", *SIMULATOR_DIR)).unwrap();
    let library = object::File::parse(&*bytes).unwrap();
    let mut by_address = HashMap::new();
    for symbol in library.dynamic_symbols().filter(ObjectSymbol::is_definition) {
        let name = symbol.name().unwrap();
        assert_eq!(by_address.insert(symbol.address(), name), None, "merged with {name}");
    }
    assert!(by_address.values().any(|name| *name == "cuMemFreeAsync_ptsz"));
}

#[test]
fn copies_round_trip_and_are_checked_against_their_allocation() {
    assert_eq!(Lab::with("hold").sh("vramtrace simulate -- ./hold 100 copy").succeeded().stdout, "hello\n");
}

#[test]
fn processes_share_a_card_until_one_is_killed() {
    let lab = Lab::with("hold");
    let hold = |environment: &str, ending: &str| {
        let simulate = "exec vramtrace simulate --gpu-memory 2GiB --";
        lab.command(&format!(
            "VRAMTRACE_SIM_MACHINE=machine {environment} {simulate} ./hold 1000000000 {ending}"
        ))
    };
    let mut neighbour = start_until_ready(hold("", "wait"));
    assert_eq!(hold("", "").status().unwrap().code(), Some(2));
    assert_eq!(hold("CUDA_VISIBLE_DEVICES=1", "").status().unwrap().code(), Some(0));
    lab.sh(&format!("kill -TERM {}", neighbour.id())).succeeded();
    // Waiting closes its input, which would let it end by itself.
    let _input = neighbour.stdin.take();
    assert!(!neighbour.wait().unwrap().success());
    assert_eq!(hold("", "").status().unwrap().code(), Some(0));
}
