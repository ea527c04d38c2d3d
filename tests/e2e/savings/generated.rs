//! Follows each piece of advice for seeded programs. By the simulator's own books, every call must then still reach
//! the blocks that it did, and the peak must fall by what was promised.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::program::{Line, Program};
use crate::stress::seeds;
use crate::support::*;

/// For each block, the numbers of the calls that could reach it.
type Uses = BTreeMap<usize, BTreeSet<u64>>;

#[test]
fn advice_frees_no_block_before_a_use_and_saves_what_it_promises() {
    let lab = Lab::new();
    let (mut followed, mut reasons) = (BTreeMap::<String, u32>::new(), BTreeSet::new());
    for seed in seeds(0..30) {
        let program = Program::from_seed(seed);
        let (peak, uses) = run(&lab, &program, "record --simulate --uses");
        let device = lab.report("run.vram")["devices"][0].take();
        reasons.extend(list(&device["withheld"]).iter().map(|withheld| withheld["reason"].to_string()));
        for saving in list(&device["savings"]).iter().chain(list(&device["later_savings"])) {
            let Some(changed) = follow(&program, saving) else { continue };
            let expected = (peak - saving["bytes"].as_u64().unwrap(), uses.clone());
            assert_eq!(
                run(&lab, &changed, "simulate"),
                expected,
                "seed {seed}: {}\n{}",
                saving["text"],
                program.source()
            );
            *followed.entry(saving["kind"].to_string()).or_default() += 1;
        }
    }
    println!("followed {followed:?}, withheld for {reasons:?}");
    assert!(followed.len() == 4 && reasons.len() >= 4, "the seeds are too few, or too easy");
}

fn run(lab: &Lab, program: &Program, command: &str) -> (u64, Uses) {
    lab.write("generated.c", program.source());
    lab.build("generated.c", "generated", "-O0");
    lab.sh(&format!("VRAMTRACE_SIM_BOOK_USES=1 vramtrace {command} -- ./generated")).succeeded();
    let (books, mut uses) = (lab.take_books(), Uses::new());
    assert_eq!(program.allocations().len(), list(&books["uses"]).len());
    for (block, calls) in program.allocations().into_iter().zip(list(&books["uses"])) {
        list(calls).iter().for_each(|call| _ = uses.entry(block).or_default().insert(call.as_u64().unwrap()));
    }
    (books["devices"][0]["peak_bytes"].as_u64().unwrap(), uses)
}

/// `None` for a pause that begins or ends in a loop, which takes more than moving lines.
fn follow(program: &Program, saving: &Value) -> Option<Program> {
    let index = |site: &Value| Program::index(site["line"].as_u64().unwrap());
    let allocation = &program.0[index(saving)];
    let Line::Allocate { block, .. } = *allocation else { panic!("{saving:#}") };
    let (free, is_in_loop) = (&Line::Free(block), saving["is_in_loop"] == true);
    let ends = |site: &Value| {
        if is_in_loop { program.loop_around(index(site)).unwrap() } else { (index(site), index(site)) }
    };
    let (after_use, before_next) =
        (|| (ends(&saving["used_at"]).1 + 1, free), || (ends(&saving["until"]).0, allocation));
    let (removed, added) = match saving["kind"].as_str().unwrap() {
        "never_used" => (vec![allocation, free], vec![]),
        "freed_late" => (vec![free], vec![after_use()]),
        "allocated_early" => (vec![allocation], vec![before_next()]),
        _ if ["used_at", "until"].iter().any(|end| program.loop_around(index(&saving[end])).is_some()) => {
            return None;
        }
        _ => (vec![], vec![after_use(), before_next()]),
    };
    let mut lines = Vec::new();
    for (index, line) in program.0.iter().enumerate() {
        lines.extend(added.iter().filter(|(before, _)| *before == index).map(|(_, line)| *line));
        lines.extend(Some(line).filter(|line| !removed.contains(line)));
    }
    Some(Program(lines.into_iter().cloned().collect()))
}
