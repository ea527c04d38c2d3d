//! Trouble that people have reported, on a card of 8 GiB. Each report has to name the cause.

use crate::support::*;

/// The report must open with a finding of `kind`, and hold each phrase. In a phrase, `{mark}` stands
/// for the marked line.
fn check(lab: &Lab, scenario: &str, memory: &str, kind: &str, phrases: &[&str]) {
    lab.sh(&format!("VRAMTRACE_SIM_MACHINE=machine vramtrace record --simulate --gpu-memory {memory} -- ./field_cases {scenario}")).succeeded();
    let text = lab.text("run.vram");
    assert_eq!(finding_kinds(&lab.report("run.vram"))[0], kind, "{text}");
    for phrase in phrases {
        let expand = |(index, part): (usize, &str)| match index % 2 {
            0 => part.to_owned(),
            _ => format!("field_cases.c:{}", line_of("field_cases.c", part)),
        };
        let phrase: String = phrase.split(['{', '}']).enumerate().map(expand).collect();
        assert!(text.contains(&phrase), "no {phrase:?} in {text}");
    }
}

macro_rules! cases {
    ($($scenario:ident $($memory:literal)?: $kind:literal, $phrases:expr;)*) => {$(
        #[test]
        #[allow(non_snake_case)]
        fn $scenario() {
            check(&Lab::with("field_cases"), stringify!($scenario), [$($memory,)? "8GiB"][0], $kind, &$phrases);
        }
    )*};
}

cases! {
    shadowed_variable "24GiB": "inconclusive", ["peaked at 12.00 GiB", "4.00 GiB {shadowed} in shadowed_variable"];
    kv_sized_for_the_whole_context: "out_of_memory",
        ["a model that does not fit", "largest holder was {full kv}", "blocks averaging 160.00 MiB"];
    quadratic_prefill: "no_leaks", ["4.29 GiB of the peak was in short-lived blocks", "the blocks from {scores} smaller"];
    exhaustion_and_its_fallout: "out_of_memory", ["{refused} asked for 1.00 GiB", "3 more allocations failed afterwards"];
    recovers_by_reclaiming: "recovered_out_of_memory", ["The program recovered and went on."];
    one_huge_request: "out_of_memory", ["one huge request, of 16.00 GiB"];
    model_never_dropped: "out_of_memory", ["The likely cause is a leak", "Leak on GPU 0: {refused}"];
    staircase_of_slabs: "only_slabs_visible", ["Cannot tell whether tensors leak", "cubecl", "never stopped growing"];
    one_cached_slab: "only_slabs_visible", ["Only slabs are visible for 80.00 MiB", "cubecl's memory pool takes large blocks"];
    cached_segments: "only_slabs_visible", ["Only slabs are visible for 1.00 GiB", "PyTorch's caching allocator"];
    BFCArena_extends: "out_of_memory", ["{arena} asked for 4.00 GiB", "largest holder was {arena}", "ONNX Runtime's arena"];
    cumsum_triangle: "idle_pool", ["Not a leak", "kept 2.88 GiB reserved but idle on GPU 0, beside 0 B of live", "{triangle} made the pool grow", "too short to show a leak"];
    frees_without_a_context: "failed_frees",
        ["8 frees failed at {unload} with CUDA_ERROR_INVALID_CONTEXT, on thread http", "left 4.00 GiB allocated", "no current context"];
    context_after_unload: "context_remains", ["the CUDA context and libraries still took 256.00 MiB"];
    retired_memory_in_two_pools: "idle_pool",
        ["the memory pool kept 3.00 GiB reserved but idle on GPU 0", "graph memory kept 3.00 GiB reserved but idle on GPU 0",
         "up to 2 graph executables at once, mostly from {instantiate}"];
    pool_starves_a_plain_allocation: "out_of_memory", ["an idle pool, which had reserved 7.00 GiB"];
    unbounded_graph_cache: "unexplained_growth",
        ["while its live allocations stayed flat", "live graph executables rose from", "most of them from {instantiate}"];
    contexts_on_workers: "spare_contexts", ["3 spare contexts on GPU 0", "taking 768.00 MiB", "{context} created 3 contexts"];
    host_memory_grows: "host_growth", ["Host memory grows and VRAM is flat"];
    weights_and_kv_each_take_most: "out_of_memory", ["the working set", "largest holder was {weights}"];
}

#[test]
fn crowded_out() {
    let lab = Lab::with("field_cases");
    lab.build("hold.c", "hold", "");
    let neighbour = lab.command(
        "VRAMTRACE_SIM_MACHINE=machine exec vramtrace simulate --gpu-memory 8GiB -- ./hold 5368709120 wait",
    );
    let mut neighbour = start_until_ready(neighbour);
    check(&lab, "crowded_out", "8GiB", "out_of_memory", &["a neighbour: other processes held 5.25 GiB"]);
    neighbour.wait().unwrap();
}
