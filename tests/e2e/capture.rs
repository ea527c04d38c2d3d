//! What the hooks see.

use std::collections::{HashMap, HashSet};

use serde_json::json;
use vramtrace_format::{Api, DeviceIndex, Event, Place, StackId, Stream};

use crate::support::*;

fn check_every_call(route: &str) {
    let lab = Lab::new();
    lab.build("every_call.c", "every_call", &format!("-DROUTE={route}"));
    lab.record("./every_call").succeeded();

    let (first, second, host) =
        (Place::Device(DeviceIndex(0)), Place::Device(DeviceIndex(1)), Place::PinnedHost);
    let (none, legacy, own, created) =
        (Stream::NONE, Stream::LEGACY, Stream::PER_THREAD, Stream::from(u64::MAX));
    let expected = [
        (Api::MemAlloc, 1000, first, none, 0),
        (Api::MemFree, 1000, first, none, 0),
        (Api::MemFree, 0, Place::Unknown, none, 1),
        (Api::MemAllocPitch, 3 * 512, first, none, 0),
        (Api::MemFreeAsync, 3 * 512, first, legacy, 0),
        (Api::MemAllocManaged, 3000, first, none, 0),
        (Api::MemAllocAsync, 4000, first, legacy, 0),
        (Api::MemAllocAsync, 5000, first, own, 0),
        (Api::MemFreeAsync, 5000, first, own, 0),
        (Api::MemAllocAsync, 6000, second, created, 0),
        (Api::MemFree, 6000, second, none, 0),
        (Api::MemAllocFromPoolAsync, 7000, second, legacy, 0),
        (Api::MemAllocFromPoolAsync, 8000, host, own, 0),
        (Api::MemAllocFromPoolAsync, 1 << 40, second, legacy, 2),
        (Api::MemAllocHost, 9000, host, none, 0),
        (Api::MemHostAlloc, 10000, host, none, 0),
        (Api::MemFreeHost, 10000, host, none, 0),
        (Api::MemAllocAsync, 0, first, legacy, 0),
        (Api::MemFree, 0, Place::Unknown, none, 0),
    ];
    let report = lab.report("run.vram");
    let (mut found, mut stacks) = (Vec::new(), HashSet::new());
    for event in lab.events("run.vram") {
        let (Event::Allocation(call) | Event::Free(call)) = event else { continue };
        if matches!(call.place, Place::Objects(_)) {
            continue;
        }
        let stream = if call.stream.handle().is_some() { created } else { call.stream };
        found.push((call.api, call.size.0, call.place, stream, call.result.0));
        assert_eq!(report["recordings"][0]["pid"], call.thread.0);
        assert!(call.stack != StackId::UNKNOWN && stacks.insert(call.stack));
    }
    assert_eq!(found, expected);
    assert_eq!(report["complete"], true);
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    assert_eq!(report["devices"][1]["allocation_failures"][0]["line"], line_of("every_call.c", "refused"));
    assert_eq!(report["devices"][2]["free_failures"][0]["line"], line_of("every_call.c", "double free"));
}

#[test]
fn every_call_by_import() {
    check_every_call("IMPORT");
}

#[test]
fn every_call_by_dlsym() {
    check_every_call("DLSYM");
}

#[test]
fn every_call_by_get_proc_address() {
    check_every_call("LOOKUP");
}

#[test]
fn eight_racing_threads_leave_no_unmatched_event() {
    let lab = Lab::with("race");
    lab.record("./race").succeeded();
    let report = lab.report("run.vram");
    assert_eq!(report["recordings"][0]["flaws"], json!([]));
    assert_eq!(report["devices"][0]["allocations"], 160_000);
    assert_matches_books(&report, &lab.take_books(), &["allocations", "frees", "live_bytes"]);

    let (mut freed_by, mut handovers) = (HashMap::new(), 0);
    let events = lab.events("run.vram");
    for event in &events {
        match event {
            Event::Free(call) => _ = freed_by.insert(call.address, call.thread),
            Event::Allocation(call) => {
                handovers +=
                    u32::from(freed_by.remove(&call.address).is_some_and(|thread| thread != call.thread))
            }
            Event::Note(..) => {}
        }
    }
    assert!(handovers > 8, "the threads did not reuse each other's addresses");
    assert!(events.is_sorted_by_key(Event::time));
}

/// A lab with `./user`, and `odd_driver.c` built as `first/libcuda.so.1` and `second/libcuda.so.1`.
pub fn lab_with_odd_drivers(flags: &str) -> Lab {
    let lab = Lab::new();
    for (dir, base) in [("first", 0x10000), ("second", 0x90000)] {
        std::fs::create_dir(lab.path(dir)).unwrap();
        let flags = format!("-shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1 -DBASE={base} {flags}");
        lab.compile("odd_driver.c", &format!("{dir}/libcuda.so.1"), &flags);
    }
    lab.compile("odd_driver_user.c", "user", "");
    lab
}

#[test]
fn a_free_that_blocks_holds_nothing_up_and_precedes_the_reuse_of_its_address() {
    let lab = lab_with_odd_drivers("");
    lab.sh("vramtrace record -- ./user slow-free first/libcuda.so.1");
    let report = lab.report("run.vram");
    assert_eq!(report["recordings"][0]["flaws"], json!([{"kind": "cut_short"}]));
    assert_eq!(
        (&report["devices"][0]["peak_bytes"], &report["devices"][0]["live_bytes"]),
        (&json!(101), &json!(21))
    );
}

#[test]
fn a_second_copy_of_the_driver_is_hooked_each_time_it_is_loaded() {
    let lab = lab_with_odd_drivers("");
    lab.sh("vramtrace record -- ./user second-copy first/libcuda.so.1 second/libcuda.so.1").succeeded();
    // One of them is the context.
    assert_eq!(lab.events("run.vram").iter().filter(|event| !matches!(event, Event::Note(..))).count(), 9);
    let report = lab.report("run.vram");
    assert_eq!((&report["source"], &report["devices"][0]["live_bytes"]), (&json!("driver"), &json!(120)));
}

#[test]
fn a_context_that_gets_an_old_handle_is_on_its_own_device() {
    let lab = lab_with_odd_drivers("");
    lab.sh("vramtrace record -- ./user reused-handle first/libcuda.so.1").succeeded();
    let devices = &lab.report("run.vram")["devices"];
    assert_eq!([0, 1].map(|index| devices[index]["peak_bytes"].as_u64()), [Some(100), Some(1)]);
}

#[test]
fn an_import_of_unknown_size_is_recorded_without_a_size_and_matched_with_its_free() {
    let lab = lab_with_odd_drivers("");
    lab.sh("vramtrace record -- ./user import first/libcuda.so.1").succeeded();
    let imported_size = |event: Event| match event {
        Event::Allocation(call) | Event::Free(call) if call.place == vramtrace_format::Place::Imported => {
            Some(call.size.0)
        }
        _ => None,
    };
    assert_eq!(Vec::from_iter(lab.events("run.vram").into_iter().filter_map(imported_size)), [0, 0]);
    assert_eq!(lab.report("run.vram")["recordings"][0]["flaws"], json!([]));
}

#[test]
fn a_variant_without_a_hook_makes_the_peak_unknown() {
    let lab = lab_with_odd_drivers("");
    let outcome = lab.sh("vramtrace record -- ./user unknown-variant first/libcuda.so.1").succeeded();
    assert!(outcome.stderr.contains("unknown variant of cuMemFree"), "{}", outcome.stderr);
    let report = lab.report("run.vram");
    assert_eq!((&report["complete"], &report["devices"][0]["peak_bytes"]), (&json!(false), &json!(null)));
    assert!(lab.text("run.vram").contains("Memory unknown unknown 100 B"));
}
