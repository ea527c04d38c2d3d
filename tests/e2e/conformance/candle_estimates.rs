//! Estimates beside what candle's Llama and BERT request on the simulator.

use serde_json::json;

use super::installed;
use crate::estimate::{against, miss, row};
use crate::support::*;

const SOURCE: &str = "conformance/candle-llama/src/bin/prefill.rs";

/// Layers, hidden size, MLP width, heads, KV heads and vocabulary, and whether the embedding is tied.
const LLAMA_3_1B: ([u64; 6], bool) = ([16, 2048, 8192, 32, 8, 128_256], true);
pub const LLAMA_3_8B: ([u64; 6], bool) = ([32, 4096, 14336, 32, 8, 128_256], false);
const LLAMA_2_13B: ([u64; 6], bool) = ([40, 5120, 13824, 40, 40, 32_000], false);

pub fn lab_with(([layers, hidden, width, heads, kv_heads, vocabulary], is_tied): ([u64; 6], bool)) -> Lab {
    let lab = Lab::new();
    let config = json!({"model_type": "llama", "torch_dtype": "bfloat16", "num_hidden_layers": layers, "hidden_size": hidden,
        "intermediate_size": width, "num_attention_heads": heads, "num_key_value_heads": kv_heads, "vocab_size": vocabulary,
        "tie_word_embeddings": is_tied, "max_position_embeddings": 8192, "rms_norm_eps": 1e-5});
    std::fs::write(lab.path("config.json"), config.to_string()).unwrap();
    lab
}

fn prefill(lab: &Lab, card: &str, arguments: String) -> Outcome {
    let program = format!("'{}/prefill' config.json {arguments}", installed("VRAMTRACE_CANDLE_DIR"));
    lab.sh(&format!("vramtrace record --simulate --card {card} -- {program}"))
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn weights_kv_and_the_peak_are_as_estimated() {
    for model in [LLAMA_3_1B, LLAMA_3_8B, LLAMA_2_13B] {
        let lab = lab_with(model);
        for (tokens, batch, chunk) in
            [(128, 1, 128), (512, 1, 512), (4096, 1, 4096), (8192, 1, 8192), (1000, 3, 1000), (4096, 1, 512)]
        {
            prefill(&lab, "h200", format!("{tokens} {batch} {chunk}")).succeeded();
            let gpu = against(
                &lab,
                &format!("config.json --tokens {tokens} --batch {batch} --prefill-chunk {chunk}"),
            );
            assert_eq!(gpu["requested"]["error_bytes"], 0, "{gpu:#}");
            assert_eq!(
                ["weights", "KV cache"].map(|name| &row(&gpu, name)["error_bytes"]),
                [0, 0],
                "{gpu:#}"
            );
        }
    }
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn berts_peak_is_as_estimated() {
    let lab = Lab::new();
    let config = json!({"architectures": ["BertModel"], "num_hidden_layers": 12, "hidden_size": 768, "intermediate_size": 3072,
        "num_attention_heads": 12, "vocab_size": 30_522, "max_position_embeddings": 8192});
    lab.write("config.json", config.to_string());
    for (batch, tokens) in [(1, 512), (32, 128), (8, 2048), (256, 16)] {
        lab.sh(&format!(
            "vramtrace simulate -- '{}/sizes' bert {batch}x{tokens}",
            installed("VRAMTRACE_CANDLE_DIR")
        ))
        .succeeded();
        let measured = lab.report("run.vram")["devices"][0]["peak_bytes"].as_u64().unwrap();
        let estimate = lab.json(&format!("estimate config.json --batch {batch} --tokens {tokens}"));
        let estimated = estimate["requested_bytes"].as_u64().unwrap();
        println!("{batch} x {tokens}: {estimated} for {measured}");
        assert!(
            estimated.abs_diff(measured) <= measured / 100,
            "{batch} x {tokens}: {estimated} for {measured}"
        );
    }
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn a_second_copy_of_the_output_head_is_named() {
    let (lab, size) = (lab_with(LLAMA_3_8B), 2 * 128_256 * 4096);
    prefill(&lab, "h100", "512 1 512 second-copy".to_owned()).succeeded();
    // One prompt's KV cache is no proof of a leak.
    assert_eq!(lab.sh("vramtrace check run.vram --no-leaks").status.code(), Some(3));
    assert_eq!(
        miss(row(&against(&lab, "config.json --tokens 512"), "weights")),
        json!([size, [[line_of(SOURCE, "copy"), size]]])
    );
}

#[test]
#[ignore = "needs candle: the conformance suite runs it"]
fn the_dry_run_agrees_on_both_sides_of_a_24_gib_cards_limit() {
    let lab = lab_with(LLAMA_3_8B);
    let longest = &lab.json("estimate config.json --card 24GiB")["fit"]["longest_context"];
    let [fits, too_long] = [longest["fits"].as_u64().unwrap(), longest["may_fit"].as_u64().unwrap() + 1];
    let verdict = |tokens: u64| {
        lab.json(&format!("estimate config.json --card 24GiB --tokens {tokens}"))["fit"]["verdict"].clone()
    };
    assert_eq!([fits, too_long].map(verdict), ["fits", "does_not_fit"]);

    let dry_run = |tokens: u64| one_line(&prefill(&lab, "24GiB", format!("{tokens} 1 {tokens}")).stderr);
    assert!(dry_run(fits).contains("GPU 0: the program fits."));
    let text = dry_run(too_long);
    assert!(
        text.contains(&format!(
            "does not fit. It runs out at src/bin/prefill.rs:{}",
            line_of(SOURCE, "forward")
        )),
        "{text}"
    );
    // It died in its first layer, before anything had been repeated.
    let gpu = against(&lab, &format!("config.json --tokens {too_long}"));
    assert_eq!(row(&gpu, "weights")["actual_bytes"], 16_060_522_496u64);
}
