//! The library's API, in the examples and in `tests/programs/library.rs`.

use serde_json::{Value, json};

use crate::support::*;

const SOURCE: &str = "library.rs";

fn run(lab: &Lab, scenario: &str) -> Outcome {
    lab.sh(&format!("vramtrace simulate -- test-program-library {scenario}")).succeeded()
}

fn report_of(scenario: &str) -> Value {
    let lab = Lab::new();
    run(&lab, scenario);
    lab.report("run.vram")
}

#[test]
fn a_budget_refuses_at_the_right_byte_and_names_the_holders() {
    let lab = Lab::new();
    let expected = format!(
        "301 bytes more would exceed the budget of 1,000 bytes for tenant=a on GPU 0, which holds 700 bytes\n  \
         600 B in 1 block: keys at tests/programs/library.rs:{}\n  100 B in 1 block: an unknown line\n",
        line_of(SOURCE, "keys")
    );
    assert_eq!(run(&lab, "budget").stdout, expected);
    let report = lab.report("run.vram");
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    assert_eq!(tag(&report["devices"][0], "tenant=a")["peak_bytes"], 1000);
}

#[test]
fn threads_that_race_for_a_budget_get_exactly_all_of_it() {
    assert_eq!(report_of("contested-budget")["devices"][0]["peak_bytes"], 1000);
}

#[test]
fn empty_blocks_count_in_no_figure_and_cast_no_doubt() {
    let arena = &report_of("empty-blocks")["sub_allocators"][0];
    let figures = ["allocations", "peak_bytes", "live_bytes", "unmatched_calls"].map(|name| &arena[name]);
    assert_eq!(json!(figures), json!([1, 100, 0, 0]));
}

#[test]
fn a_stripped_binary_still_gives_the_callers_line() {
    let lab = Lab::new();
    lab.sh("strip -o stripped \"$(command -v allocator)\" && vramtrace simulate -- ./stripped").succeeded();
    let site = &lab.report("run.vram")["devices"][0]["peak_sites"][0];
    assert_eq!(
        json!([site["file"], site["line"], site["function"], site["bytes"]]),
        json!(["examples/allocator.rs", line_of("examples/allocator.rs", "keys"), null, 40 << 20])
    );
}

#[test]
fn nothing_is_counted_twice_when_allocators_are_mixed() {
    let lab = Lab::new();
    let live_figures = run(&lab, "mixed").stdout;
    let (report, books) = (lab.report("run.vram"), lab.take_books());
    assert_matches_books(&report, &books, &ALL_FIGURES);
    let account = &books["devices"][0];
    let expected = format!(
        "{} {} 1\ncannot write the snapshot \"missing/now.vram\": No such",
        account["peak_bytes"], account["allocations"]
    );
    assert!(live_figures.starts_with(&expected), "{live_figures}");

    let pages = &report["sub_allocators"][0];
    assert_eq!(
        json!([
            report["complete"],
            pages["name"],
            pages["capacity_bytes"],
            pages["peak_bytes"],
            pages["unmatched_calls"]
        ]),
        json!([true, "pages", 1 << 20, 4 * 4096, 1])
    );
    assert!(
        lab.text("run.vram")
            .contains("Only slabs are visible for 64.00 KiB of the peak on GPU 0: the sub-allocator arena")
    );
}

#[test]
fn a_snapshot_is_complete_with_a_file_or_without() {
    for (scenario, files) in [("mixed", &["now.vram", "run.vram"][..]), ("no-file", &["now.vram"])] {
        let lab = Lab::new();
        lab.sh(&format!("cp \"$(command -v test-program-library)\" program && vramtrace simulate -- ./program {scenario} && rm program")).succeeded();
        assert_eq!(lab.snapshots(), files);
        let report = lab.report("now.vram");
        assert_matches_books(
            &report,
            &lab.take_books(),
            &["allocations", "peak_bytes", "failed_allocations"],
        );
        let device = &report["devices"][0];
        assert_eq!(
            (&report["complete"], &device["live_bytes"]),
            (&json!(true), &json!((1 << 20) + (1 << 16)))
        );
        assert!(device["live_sites"][1]["source_text"].as_str().unwrap().contains("arena"));
        assert_eq!(lab.events("now.vram").is_empty(), scenario == "no-file");
    }
}

#[test]
fn tags_follow_their_tasks_across_await() {
    let device = &report_of("tasks")["devices"][0];
    assert_eq!(tag(device, "task=4")["peak_bytes"], 200);
    let step = |name: &str| list(&device["steps"]).iter().find(|step| step["name"] == name).unwrap();
    assert_eq!(json!([step("job")["count"], step("job")["peak_bytes"]]), json!([2, 200]));
    assert_eq!(json!([step("cancelled")["peak_bytes"], step("cancelled")["outlived"]]), json!([77, []]));
}

#[test]
fn failed_assertions_name_the_lines() {
    let stderr = run(&Lab::new(), "measure").stderr;
    let expected = format!(
        "was 230 bytes, over the limit of 229 bytes:\n  200 B in 1 block: tests/programs/library.rs:{}\n",
        line_of(SOURCE, "measured")
    );
    assert!(stderr.contains(&expected), "{stderr}");

    let outcome = Lab::new().sh("vramtrace simulate -- assertions");
    assert_eq!(outcome.status.code(), Some(101));
    assert!(outcome.stderr.contains(&format!(
        "1 block: examples/assertions.rs:{}\n",
        line_of("examples/assertions.rs", "mask")
    )));
}

#[test]
fn steps_give_peak_growth_and_what_outlived_them() {
    let lab = Lab::new();
    lab.sh("vramtrace simulate -- steps").succeeded();
    let device = &lab.report("run.vram")["devices"][0];
    let (request, line) = (&device["steps"][0], line_of("examples/steps.rs", "leak"));
    assert_eq!(
        json!([
            request["count"],
            request["peak_bytes"],
            request["peak_tags"],
            request["growth_bytes_per_step"]
        ]),
        json!([3, 2000 * 4096 + (1 << 20), [{"key": "prompt_tokens", "value": "2000"}], null])
    );
    assert_eq!(
        json!([request["outlived"][0]["line"], request["outlived"][0]["held_bytes"]]),
        json!([line, 3 << 20])
    );
    // Three requests are too few for a verdict without steps.
    let leak = &device["leaks"][0];
    assert_eq!(
        json!([leak["line"], leak["verdict"], leak["per_step"][0]["bytes"]]),
        json!([line, "growing", 1 << 20])
    );

    let token = &report_of("one-long-request")["devices"][0]["steps"][1];
    assert_eq!(json!([token["name"], token["growth_bytes_per_step"]]), json!(["token", 1 << 16]));
}

#[test]
fn steps_sharpen_the_verdicts() {
    let leaks = |scenario| {
        let report = report_of(scenario);
        let summarise = |leak: &Value| json!([leak["verdict"], leak["doubt"]]);
        Value::from_iter(list(&report["devices"][0]["leaks"]).iter().map(summarise))
    };
    assert_eq!(leaks("one-long-request"), json!([["inconclusive", "within_one_step"]]));
    assert_eq!(leaks("last-request-is-the-longest"), json!([["inconclusive", "within_one_step"]]));
    assert_eq!(leaks("connections"), json!([["inconclusive", "within_one_step"]]));
    assert_eq!(leaks("without-token-steps"), json!([]));
    assert_eq!(leaks("warm-up"), json!([]));
    let cache = &report_of("cache-by-shape")["devices"][0];
    let verdicts: Vec<_> = ["leaks", "settled"]
        .iter()
        .flat_map(|field| list(&cache[field]))
        .map(|site| &site["verdict"])
        .collect();
    assert!(
        !verdicts.is_empty() && verdicts.iter().all(|verdict| *known(verdict) != "growing"),
        "{verdicts:?}"
    );
    let leak = &report_of("leak-then-other-work")["devices"][0]["leaks"][0];
    assert_eq!(
        json!([leak["doubt"], leak["line"], leak["per_step"][0]["bytes"]]),
        json!([null, line_of(SOURCE, "kept"), 5000])
    );
}

#[test]
fn neither_a_wait_before_the_traffic_nor_requests_after_it_dilute_a_leak() {
    let leak = &report_of("after-a-wait")["devices"][0]["leaks"][0];
    assert!(leak["from_seconds"].as_f64().unwrap() >= 2.0);
    assert_eq!(
        json!([leak["verdict"], leak["nvml"], leak["per_step"][0]["bytes"]]),
        json!(["growing", "confirmed", 4 << 20])
    );
}

#[test]
fn pages_that_leak_inside_a_slab_are_found_even_once_it_is_full() {
    let lab = Lab::new();
    lab.sh("vramtrace simulate -- sub_allocator").succeeded();
    let leak = &lab.report("run.vram")["sub_allocators"][0]["leaks"][0];
    assert_eq!(
        json!([leak["line"], leak["per_step"][0]["bytes"], leak["held_by"]]),
        json!([line_of("examples/sub_allocator.rs", "leak"), 128 << 10, null])
    );
    assert!(!lab.text("run.vram").contains("short-lived"));

    let report = report_of("pages-run-out");
    assert_eq!(finding_kinds(&report)[..2], ["out_of_memory", "leak"]);
    assert_eq!(report["findings"][1]["site"]["line"], line_of(SOURCE, "lost page"));
}

#[test]
fn marks_can_be_compared_even_after_their_events_rolled_off() {
    let lab = Lab::new();
    let diff = |from, to| lab.sh(&format!("vramtrace diff run.vram --json --from '{from}' --to '{to}'"));
    let change = |from, to| {
        let comparison =
            serde_json::from_str::<Value>(&diff(from, to).succeeded().stdout).unwrap()["comparisons"][0]
                .take();
        assert_eq!(comparison["sites"][0]["line"], line_of(SOURCE, "workspace"));
        json!([comparison["change_bytes"], comparison["tags"][0]["change_bytes"]])
    };
    run(&lab, "reloads");
    assert_eq!(change("loaded#2", "loaded#3"), json!([1000, 1000]));
    assert!(diff("loaded#5", "end").stderr.contains("there are only 4 marks called \"loaded\""));
    assert!(diff("lodaed", "end").stderr.contains("(it has \"loaded\")"));

    lab.sh("VRAMTRACE_MAX_SIZE=1M vramtrace simulate -- test-program-library reloads").succeeded();
    assert_eq!(change("loaded", "loaded#last"), json!([3000, 3000]));
    assert_eq!(change("start", "loaded#4"), json!([4000, 4000]));
    assert_eq!(lab.report("run.vram --at loaded")["devices"][0]["at"]["live_bytes"], 1000);
    assert!(diff("loaded#2", "end").stderr.contains("only the first and the last"));
    assert!(diff("1us", "end").stderr.contains("have rolled off"));
}

#[test]
fn switched_off_it_touches_nothing() {
    let lab = Lab::new();
    let outcome = lab
        .sh("VRAMTRACE_ENABLED=0 VRAMTRACE_MAX_SIZE=junk vramtrace simulate -- test-program-library off")
        .succeeded();
    assert!(outcome.stderr.starts_with("vramtrace: budgets are not enforced"));
    assert_eq!(lab.snapshots(), [""; 0]);
}

#[test]
fn variables_override_the_program_and_bad_ones_are_named() {
    let lab = Lab::new();
    lab.sh("VRAMTRACE_OUTPUT=other.vram VRAMTRACE_MAX_SIZE='2 MB' VRAMTRACE_SNAPSHOT_ON= vramtrace simulate -- linked").succeeded();
    assert_eq!(lab.snapshots(), ["other.vram"]);
    assert_eq!(lab.report("other.vram")["recordings"][0]["max_size_bytes"], 2_000_000);
    for (setting, problem) in [
        ("VRAMTRACE_MAX_SIZE=64", "VRAMTRACE_MAX_SIZE: expected at least 1.00 MiB, not \"64\""),
        ("VRAMTRACE_SNAPSHOT_ON=term", "VRAMTRACE_SNAPSHOT_ON: expected none, or a list"),
        ("VRAMTRACE_SNAPSHOT_INTERVAL=soon", "VRAMTRACE_SNAPSHOT_INTERVAL: expected a time"),
    ] {
        for command in ["simulate -- test-program-library mixed", "record -- true"] {
            let outcome = lab.sh(&format!("{setting} vramtrace {command}"));
            assert!(!outcome.status.success() && outcome.stderr.contains(problem), "{}", outcome.stderr);
        }
    }
}

#[test]
fn a_late_start_gives_figures_unless_the_driver_cannot_be_hooked_then() {
    let lab = Lab::new();
    for scenario in ["late", "late-after-a-context"] {
        assert_eq!(run(&lab, scenario).stdout, "Ok(true) Ok(1048576)\n");
        let device = &lab.report("run.vram")["devices"][0];
        assert_eq!((&device["allocations"], &device["steps"][1]["name"]), (&json!(200), &json!("request")));
    }

    // Under `record` the driver's entry points are hidden behind the launcher's hooks.
    let outcome = lab.record("test-program-library late-after-init").succeeded();
    assert_eq!(outcome.stdout, "Err(StartedLate) Err(StartedLate)\n");
    assert!(outcome.stderr.contains("CUDA was in use before"), "{}", outcome.stderr);
    let report = lab.report("run.vram");
    assert_eq!(
        (&report["findings"], &report["recordings"][0]["flaws"][0]["kind"]),
        (&json!([]), &json!("started_late"))
    );

    let lab = Lab::new();
    let outcome = lab.record("test-program-library late").succeeded();
    assert!(
        outcome.stderr.contains("`vramtrace record` is already recording this process"),
        "{}",
        outcome.stderr
    );
    let report = lab.report("run.vram");
    assert_matches_books(&report, &lab.take_books(), &ALL_FIGURES);
    assert_eq!(finding_kinds(&report)[0], "no_leaks");
}

#[test]
fn a_programs_text_stays_text() {
    let lab = Lab::new();
    let printed = run(&lab, "hostile-text").stdout;
    let shown = lab
        .sh("vramtrace report run.vram --at peak && vramtrace diff run.vram --from start --to peak")
        .succeeded()
        .stdout;
    for text in [printed, shown] {
        assert!(text.contains(r#"a\u{1b}[2J"\n=a\u{1b}"#) && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn the_remaining_examples_do_what_they_say() {
    let lab = Lab::new();
    let printed = lab.sh("vramtrace simulate -- live_figures").succeeded().stdout;
    assert!(
        printed.contains(&format!("512 tokens peak at {} bytes\n\nSIMULATED", (256 << 20) + 512 * 512)),
        "{printed}"
    );
    let series: Vec<_> = printed.lines().filter(|line| line.contains('{')).collect();
    assert!(
        !series.is_empty() && series.iter().all(|line| line.contains("source=\"simulator\"")),
        "{printed}"
    );
    assert_eq!(lab.snapshots(), [""; 0]);

    lab.sh("vramtrace simulate -- spans").succeeded();
    assert_eq!(tag(&lab.report("run.vram")["devices"][0], "span=attention")["peak_bytes"], 4 << 20);

    lab.sh("vramtrace simulate -- flight_recorder").succeeded();
    assert_eq!(lab.report("on-demand.vram")["devices"][0]["allocations"], 150_000);
    assert_eq!(finding_kinds(&lab.report("run.oom-1.vram"))[0], "out_of_memory");
}
