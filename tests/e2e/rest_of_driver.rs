//! Virtual memory, arrays, graphs, IPC, and what a context takes with it.

use serde_json::{Value, json};

use crate::support::*;

fn record(scenario: &str) -> Value {
    let lab = Lab::with("rest_of_driver");
    lab.record(&format!("./rest_of_driver {scenario}")).succeeded();
    let report = lab.report("run.vram");
    assert_eq!(report["complete"], true, "{:#}", report["recordings"][0]["flaws"]);
    assert_matches_books(&report, &lab.take_books(), &["allocations", "frees", "peak_bytes", "live_bytes"]);
    report
}

#[test]
fn a_physical_handle_lasts_while_it_is_mapped_or_retained() {
    let device = &record("virtual_memory")["devices"][0];
    assert_eq!((&device["peak_bytes"], &device["live_bytes"]), (&json!(12 << 20), &json!(4 << 20)));
}

#[test]
fn a_context_takes_its_memory_and_objects_with_it() {
    let report = record("context_destruction");
    assert_eq!(report["devices"][0]["live_bytes"], 321);
    let objects = list(&report["recordings"][0]["objects"]);
    let counts: Vec<_> =
        objects.iter().map(|objects| json!([objects["kind"], objects["created"], objects["live"]])).collect();
    assert_eq!(
        counts,
        [
            json!(["context", 4, 1]),
            json!(["stream", 4, 2]),
            json!(["module", 1, 0]),
            json!(["memory_pool", 1, 0])
        ]
    );
    assert_eq!(objects[1]["live_sites"][0]["line"], line_of("rest_of_driver.c", "streams"));
}

#[test]
fn a_captured_allocation_lives_anew_at_each_launch() {
    let device = &record("graphs")["devices"][0];
    assert_eq!((&device["allocations"], &device["peak_bytes"]), (&json!(21), &json!(5201)));
    assert_eq!(device["live_sites"][0]["line"], line_of("rest_of_driver.c", "captured"));
}

#[test]
fn an_import_is_counted_once_and_not_as_the_importers_vram() {
    let lab = Lab::with("rest_of_driver");
    lab.sh("vramtrace simulate -- ./rest_of_driver exports | vramtrace record --simulate -- ./rest_of_driver imports").succeeded();
    let report = lab.report("run.vram");
    assert_eq!(
        (&report["imported"][0]["live_bytes"], &report["devices"][0]["peak_bytes"]),
        (&json!(7000), &json!(0))
    );
}
