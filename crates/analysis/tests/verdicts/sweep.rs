//! Every leak is found at its line, and no healthy program is accused. `VRAMTRACE_TEST_SEEDS=60`
//! tries more seeds, and `--nocapture` shows the totals.

use std::cell::Cell;

use vramtrace_analysis::FindingKind::{self, *};
use vramtrace_format::{DeviceIndex, Place};

use crate::programs::{Scenario, healthy, judge, leaking};
use crate::support::Judged;

const DEFAULT_SEEDS: u32 = 10;
/// No program here grows in any of these ways.
const FALSE_ALARMS: [FindingKind; 4] = [UnexplainedGrowth, DeviceGrowth, ObjectGrowth, HostGrowth];

macro_rules! named {
    ($module:ident: $($name:ident,)*) => { &[$((stringify!($name), $module::$name)),*] };
}

const LEAKING: &[(&str, Scenario)] = named! { leaking:
    forgotten,
    nothing_but_the_leak,
    map_dropped_at_exit,
    work_after_the_drop,
    rare_error_path,
    starting_late,
    slow_under_noise,
    same_line_as_gigabytes,
    same_line_as_the_weights,
    once_per_reload,
    whole_model_per_reload,
    regrown_history,
    two_together,
    beside_a_cache,
    in_bursts,
    then_idle,
    killed,
    on_the_second_gpu,
    queue_backs_up,
    fills_the_card_and_lives_on,
};

const HEALTHY: &[(&str, Scenario)] = named! { healthy:
    steady,
    weights_never_freed,
    slow_load,
    load_and_exit,
    reloads_cleanly,
    lru_cache,
    fifo_cache_that_fills_slowly,
    cache_by_shape,
    kv_regrown_within_requests,
    kv_paged_within_requests,
    one_long_request,
    workspace_doubles_then_settles,
    workspace_for_the_largest_request,
    bursts,
    idle_pool,
    sessions_of_any_length,
    second_model_loaded_midway,
    results_gathered_at_the_end,
    last_request_is_the_longest,
};

/// These gain memory too briefly, or until the end, for their calls alone to clear them.
const MAY_BE_LEFT_IN_DOUBT: [&str; 5] = [
    "load_and_exit",
    "one_long_request",
    "second_model_loaded_midway",
    "results_gathered_at_the_end",
    "last_request_is_the_longest",
];

#[test]
fn every_leak_is_found_at_its_line() {
    let gpu = |index| Place::Device(DeviceIndex(index));
    sweep("leaking", LEAKING, |name, judged| {
        let expected = match name {
            "two_together" => vec![("leak", gpu(0)), ("smaller leak", gpu(0))],
            "on_the_second_gpu" => vec![("leak", gpu(1))],
            _ => vec![("leak", gpu(0))],
        };
        judged.growing() == expected && judged.lines_in(Leak) == ["leak"] && !judged.has(NoLeaks)
    });
}

/// Doubting everything would raise no alarm either, so most must be cleared outright.
#[test]
fn no_healthy_program_raises_an_alarm() {
    let (uncleared, runs) = (Cell::new(0), Cell::new(0));
    sweep("healthy", HEALTHY, |name, judged| {
        let is_cleared = judged.has(NoLeaks) && !judged.has(Inconclusive);
        let is_in_doubt = judged.has(Inconclusive) && !judged.has(NoLeaks);
        runs.update(|runs| runs + 1);
        uncleared.update(|count| count + u32::from(!is_cleared && !MAY_BE_LEFT_IN_DOUBT.contains(&name)));
        judged.growing().is_empty() && !judged.has(Leak) && (is_cleared || is_in_doubt)
    });
    assert!(uncleared.get() * 50 <= runs.get(), "{uncleared:?} of {runs:?} are left in doubt");
}

fn sweep(title: &str, scenarios: &[(&str, Scenario)], is_right: impl Fn(&str, &Judged) -> bool) {
    let seeds = std::env::var("VRAMTRACE_TEST_SEEDS").map_or(DEFAULT_SEEDS, |count| count.parse().unwrap());
    assert!(seeds > 0);
    let (mut mistakes, mut in_doubt) = (Vec::new(), 0);
    for ((name, scenario), position) in scenarios.iter().zip(0..) {
        for seed in (0..seeds).map(|round| round * 100 + position) {
            let judged = judge(*scenario, seed);
            assert_eq!(judged.is_complete(), *name != "killed", "{name}, seed {seed}");
            if !is_right(name, &judged) || FALSE_ALARMS.into_iter().any(|kind| judged.has(kind)) {
                let (suspects, kinds) = (judged.suspects(), judged.kinds());
                mistakes.push(format!("{name}, seed {seed}: {suspects:?}, findings {kinds:?}"));
            }
            in_doubt += u32::from(judged.has(Inconclusive));
        }
    }
    let runs = scenarios.len() as u32 * seeds;
    println!("{runs} {title} runs: {} wrong, {in_doubt} with something inconclusive", mistakes.len());
    assert!(mistakes.is_empty(), "{mistakes:#?}");
}
