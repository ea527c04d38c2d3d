//! Estimates from configs, against the figures that the models' makers publish.

mod support;

use serde_json::{Value, json};
use support::*;
use vramtrace_estimate::{Attention, Certainty, Estimate, Fit, Input, Verdict, Workload};

const MIB: u64 = 1 << 20;

fn from_bytes(contents: impl AsRef<[u8]>, workload: &Workload) -> Result<Estimate, String> {
    let folder = tempfile::tempdir().unwrap();
    estimate_of(&write(folder.path(), "config.json", contents), workload)
}

fn with(config: &Value, workload: Workload) -> Estimate {
    from_bytes(config.to_string(), &workload).unwrap()
}

fn tokens(tokens: u64) -> Workload {
    Workload { tokens: Some(tokens), ..Workload::default() }
}

fn llama_8b(more: Value) -> Value {
    config("llama", [32, 4096, 14336, 32, 8, 128_256], more)
}

fn deepseek_lite() -> Value {
    let more = json!({"q_lora_rank": null, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
        "n_routed_experts": 64, "n_shared_experts": 2, "num_experts_per_tok": 6, "moe_intermediate_size": 1408, "first_k_dense_replace": 1});
    config("deepseek_v2", [27, 2048, 10944, 16, 16, 102_400], more)
}

#[test]
fn every_family_has_its_published_number_of_parameters() {
    let qwen_moe = json!({"num_experts": 60, "num_experts_per_tok": 4, "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632});
    let deepseek_moe = json!({"n_routed_experts": 64, "n_shared_experts": 2, "num_experts_per_tok": 6, "moe_intermediate_size": 1408, "first_k_dense_replace": 1});
    let gpt2_medium = json!({"model_type": "gpt2", "n_layer": 24, "n_embd": 1024, "n_head": 16, "n_positions": 1024, "vocab_size": 50257});
    for (config, parameters) in [
        (
            config("llama", [16, 2048, 8192, 32, 8, 128_256], json!({"tie_word_embeddings": true})),
            1_235_814_400u64,
        ),
        (config("mistral", [40, 5120, 14336, 32, 8, 131_072], json!({"head_dim": 128})), 12_247_782_400),
        (
            config(
                "mixtral",
                [32, 4096, 14336, 32, 8, 32_000],
                json!({"num_local_experts": 8, "num_experts_per_tok": 2}),
            ),
            46_702_792_704,
        ),
        (config("qwen2", [24, 896, 4864, 14, 2, 151_936], json!({"tie_word_embeddings": true})), 494_032_768),
        (config("qwen2_moe", [24, 2048, 5632, 16, 16, 151_936], qwen_moe), 14_315_784_192),
        (config("qwen3", [36, 4096, 12288, 32, 8, 151_936], json!({})), 8_190_735_360),
        (config("gemma", [18, 2048, 16384, 8, 1, 256_000], json!({})), 2_506_172_416),
        (config("gemma2", [42, 3584, 14336, 16, 8, 256_000], json!({})), 9_241_705_984),
        (config("gemma3_text", [26, 1152, 6912, 4, 1, 262_144], json!({})), 999_885_952),
        (config("phi3", [32, 3072, 8192, 32, 32, 32_064], json!({})), 3_821_079_552),
        (config("deepseek", [28, 2048, 10944, 16, 16, 102_400], deepseek_moe), 16_375_728_128),
        (deepseek_lite(), 15_706_484_224),
        (gpt2_medium, 354_823_168),
    ] {
        assert_eq!(with(&config, Workload::default()).parameters, Some(parameters), "{config}");
    }
}

#[test]
fn the_kv_cache_follows_windows_latents_types_and_gpus() {
    let kv = |config: &Value, workload| with(config, workload).kv.unwrap().bytes.0;
    let llama = llama_8b(json!({}));
    assert_eq!(kv(&llama, Workload { batch: 3, ..tokens(8192) }), 3 * 1024 * MIB);
    assert_eq!(kv(&llama, Workload { kv_dtype: "q8_0".parse().ok(), ..tokens(8192) }), 544 * MIB);
    assert_eq!(
        [4, 8, 16].map(|gpus| kv(&llama, Workload { gpus, ..tokens(8192) })),
        [256, 128, 128].map(|size| size * MIB)
    );

    // 8 KiB for each token in each layer, and every other layer slides.
    let gemma = config("gemma2", [42, 3584, 14336, 16, 8, 256_000], json!({"sliding_window": 4096}));
    assert_eq!(kv(&gemma, tokens(8192)), 21 * (64 + 32) * MIB);
    assert_eq!(kv(&gemma, Workload { keeps_all_kv: true, ..tokens(8192) }), 42 * 64 * MIB);
    let qwen = |more| config("qwen2", [4, 1024, 1024, 8, 2, 1000], more);
    assert_eq!(kv(&qwen(json!({"sliding_window": 1024, "max_window_layers": 3})), tokens(2048)), 8 * MIB);
    assert_eq!(
        kv(
            &qwen(json!({"sliding_window": 1024, "max_window_layers": 3, "use_sliding_window": true})),
            tokens(2048)
        ),
        7 * MIB
    );

    assert_eq!(kv(&deepseek_lite(), Workload { gpus: 2, ..tokens(1) }), 27 * 576 * 2);
    assert_eq!(kv(&deepseek_lite(), Workload { expands_latents: true, ..tokens(1) }), 27 * 16 * 320 * 2);
}

#[test]
fn the_peak_is_candles_and_falls_with_fused_attention_and_chunks() {
    let llama = llama_8b(json!({"max_position_embeddings": 8192}));
    let requested = |workload| with(&llama, workload).requested().unwrap().bytes.0;
    assert_eq!([512, 4096].map(tokens).map(requested), [16_299_862_016, 23_612_383_232]);
    let activations = |workload| with(&llama, workload).activations.unwrap().bytes.0;
    let fused = Workload { attention: Attention::Fused, ..tokens(4096) };
    assert_eq!(activations(fused.clone()), 4096 * 4 * (4096 + 14336) * 2);
    assert_eq!(
        activations(Workload { prefill_chunk: Some(512), ..fused.clone() }),
        512 * 4 * (4096 + 14336) * 2
    );
    assert_eq!(activations(Workload { keeps_all_logits: true, ..fused }), 4096 * (128_256 * 6 + 4096 * 4));
}

#[test]
fn quantised_weights_are_approximate_and_leave_the_embeddings_alone() {
    let weights = |more, quantisation: &str| {
        with(&llama_8b(more), Workload { quantisation: quantisation.parse().ok(), ..Workload::default() })
            .weights
    };
    let (projections, others) = (6_979_321_856, 2 * (8_030_261_248 - 6_979_321_856));
    let gptq =
        weights(json!({"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 128}}), "");
    assert_eq!(
        (gptq.bytes.0, gptq.certainty),
        (projections / 2 + projections / 128 * 5 / 2 + others, Certainty::Approximate)
    );
    assert_eq!(weights(json!({}), "awq"), gptq);
    let fp8 = |exempt: Value| {
        let config =
            json!({"quant_method": "fp8", "weight_block_size": [128, 128], "modules_to_not_convert": exempt});
        weights(json!({"quantization_config": config}), "").bytes.0
    };
    assert_eq!(fp8(json!(["lm_head"])), projections + projections / 4096 + others);
    assert_eq!(fp8(json!(["self_attn", "mlp"])), 16_060_522_496);
    // llama.cpp prints 4.58 GiB and 7.95 GiB for these.
    let hundredths = |name| (weights(json!({}), name).bytes.0 as f64 / 2f64.powi(30) * 100.0).round();
    assert_eq!(["Q4_K_M", "q8_0"].map(hundredths), [458.0, 795.0]);
}

#[test]
fn a_tower_that_is_not_known_makes_the_weights_a_lower_bound() {
    let idefics = json!({"model_type": "idefics3", "text_config": llama_8b(json!({})), "vision_config": {"hidden_size": 1024}});
    let ultravox = json!({"model_type": "ultravox", "architectures": ["UltravoxModel"], "text_config": llama_8b(json!({}))});
    for estimate in [idefics, ultravox].map(|config| with(&config, tokens(1))) {
        assert_eq!((estimate.parameters, estimate.weights.certainty), (None, Certainty::AtLeast));
        assert_eq!((estimate.weights.bytes.0, estimate.kv.unwrap().bytes.0), (16_060_522_496, 131_072));
    }
}

#[test]
fn a_key_that_is_not_understood_is_named_and_nothing_is_exact() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(
        folder.path(),
        "config.json",
        llama_8b(json!({"num_local_experts": 8, "attn_pdrop": 0.1})).to_string(),
    );
    let Ok(Input::Model(model)) = Input::open(&path) else { panic!("it is refused") };
    let estimate = model.estimate(&tokens(1)).unwrap();
    assert_eq!(
        [estimate.weights, estimate.kv.unwrap()].map(|figure| figure.certainty),
        [Certainty::Approximate; 2]
    );
    assert!(estimate.parameters.is_none() && estimate.notes[0].contains("sets num_local_experts, which"));
    assert_eq!(Fit::new(&model, &tokens(1), &estimate, "h100".parse().unwrap()).verdict, Verdict::Unknown);
}

#[test]
fn a_quantisers_own_file_is_read_however_it_was_saved() {
    let nvidia = json!({"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8", "exclude_modules": ["lm_head"]}});
    let estimate = |name, contents: String| {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "config.json", llama_8b(json!({})).to_string());
        write(folder.path(), name, contents);
        estimate_of(folder.path(), &tokens(1))
    };
    let fp8 = estimate("hf_quant_config.json", nvidia.to_string()).unwrap();
    assert_eq!((fp8.weights.bytes.0 / MIB, fp8.weights.certainty), (8665, Certainty::Approximate));
    assert_eq!(fp8.kv.unwrap().bytes.0, 65_536);
    assert_eq!(estimate("hf_quant_config.json", format!("\u{feff}{nvidia:#}\r\n")), Ok(fp8));
    let awq = estimate("quant_config.json", json!({"w_bit": 4, "q_group_size": 128}).to_string());
    assert_eq!(
        awq.unwrap().weights,
        with(&llama_8b(json!({})), Workload { quantisation: "awq".parse().ok(), ..tokens(1) }).weights
    );
    for (contents, cause) in [
        ("{", "hf_quant_config.json: it is not valid JSON"),
        (r#"{"quantization": {"quant_algo": "W3"}}"#, "\"W3\" is not known"),
    ] {
        assert!(
            estimate("hf_quant_config.json", contents.to_owned()).unwrap_err().contains(cause),
            "{cause}"
        );
    }
}

#[test]
fn linear_layers_keep_a_state_and_encoders_nothing() {
    let linear = json!({"linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
        "linear_num_key_heads": 16, "linear_num_value_heads": 32});
    let kv =
        |config: &Value, length| with(config, Workload { batch: 2, ..tokens(length) }).kv.unwrap().bytes.0;
    let qwen = config("qwen3_5_text", [32, 4096, 12288, 16, 4, 248_320], linear);
    // 24 layers have 64 KiB of convolution and 2 MiB of state, and 8 have 4 KiB for each token.
    assert_eq!([256, 512].map(|length| kv(&qwen, length)), [115 * MIB, 131 * MIB]);
    assert_eq!(
        kv(&config("bert", [12, 768, 3072, 12, 12, 30_522], json!({"max_position_embeddings": 512})), 512),
        0
    );
}

#[test]
fn a_config_reads_the_same_however_it_was_saved() {
    let plain = with(&llama_8b(json!({})), Workload::default());
    let more = json!({"head_dim": null, "sliding_window": null, "quantization_config": null, "note": "\"NaN\\", "limit": "INF"});
    let text = serde_json::to_string_pretty(&llama_8b(more))
        .unwrap()
        .replace('\n', "\r\n")
        .replace("\"INF\"", "-Infinity");
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect::<Vec<_>>()
    };
    for saved in [format!("\u{feff}{text}").into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(from_bytes(saved, &Workload::default()), Ok(plain.clone()));
    }
}

#[test]
fn a_bad_config_is_refused_by_name() {
    for (change, message) in [
        (json!({"hidden_size": null}), "the key hidden_size is missing"),
        (json!({"model_type": "gpt2"}), "the key n_positions is missing"),
        (
            json!({"num_hidden_layers": 1e12}),
            "num_hidden_layers is 1000000000000.0, but must be a whole number from 1 to 4,096",
        ),
        (json!({"model_type": "qwen3_moe"}), "the key head_dim is missing"),
        (json!({"vocab_size": -1}), "vocab_size is -1"),
        (json!({"num_attention_heads": 0}), "num_attention_heads is 0"),
        (json!({"num_key_value_heads": 5}), "a divisor of the 32 heads"),
        (json!({"hidden_size": 1 << 24, "intermediate_size": 1 << 24}), "parameters, which is absurd"),
        (json!({"model_type": "mamba"}), "\"mamba\" is not known. Give its weight files instead"),
        (json!({"architectures": ["LlamaForRewardModel"]}), "\"LlamaForRewardModel\" is not known"),
        (json!({"load_in_4bit": true}), "the quantisation \"load_in_4bit\" is not known"),
        (json!({"quantization": {"bits": 4}}), "the quantisation \"quantization\" is not known"),
        (json!({"model_type": "nemotron_h", "hybrid_override_pattern": "M*"}), "for each of 32 layers"),
        (json!({"model_type": "olmo3", "layer_types": ["full_attention"]}), "1 long, but must be 32 long"),
        (json!({"quantization_config": {"quant_method": "aqlm"}}), "the quantisation \"aqlm\" is not known"),
        (json!({"text_config": {"model_type": "olmo2"}}), "the key text_config.hidden_size is missing"),
    ] {
        let error = from_bytes(llama_8b(change).to_string(), &Workload::default()).unwrap_err();
        assert!(error.contains("config.json: ") && error.contains(message), "{error}");
    }
    let refusal = |workload| from_bytes(llama_8b(json!({})).to_string(), &workload).unwrap_err();
    assert!(
        refusal(Workload { gpus: 3, ..tokens(1) })
            .ends_with("32 attention heads cannot be split over 3 GPUs")
    );
    assert!(
        refusal(Workload { batch: Workload::MAX_BATCH, ..tokens(Workload::MAX_TOKENS) }).ends_with("absurd")
    );
}

#[test]
fn the_users_own_estimate_is_toml_or_json() {
    let read = |name: &str, text: &str| {
        let folder = tempfile::tempdir().unwrap();
        match Input::open(&write(folder.path(), name, text)) {
            Ok(Input::Own(own)) => Ok((
                own.parts.iter().map(|part| format!("{} {}", part.subject, part.bytes.0)).collect::<Vec<_>>(),
                own.total,
            )),
            other => Err(other.err().unwrap().to_string()),
        }
    };
    let toml =
        read("mine.toml", "\u{feff}total = \"4.2 GB\" # all\r\nweights = \"3G\"\r\n[part]\r\nkv = 2048\r\n")
            .unwrap();
    assert_eq!(
        (toml.0.join(", "), toml.1.unwrap().0),
        ("weights 3221225472, part=kv 2048".to_owned(), 4_200_000_000)
    );
    assert_eq!(read("mine.json", r#"{"part=kv": "2 KiB", "weights": "3 gib", "total": "4200mb"}"#), Ok(toml));
    assert!(
        read("mine.toml", "kv = 1.5").unwrap_err().contains("kv is 1.5, but must be a size with its unit")
    );
    assert!(read("mine.toml", "\nkv = 1.5 GB").unwrap_err().contains("on line 2"));
}

#[test]
fn a_key_that_is_not_understood_counts_in_a_tower_and_around_it() {
    let llava = |vision: Value, more: Value| {
        let mut config =
            json!({"model_type": "llava", "text_config": llama_8b(json!({})), "vision_config": vision});
        config.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
        with(&config, tokens(1))
    };
    assert_eq!(
        llava(json!({"num_attention_heads": 12}), json!({"hidden_size": 4096})).weights.certainty,
        Certainty::Exact
    );
    for (estimate, key) in [
        (llava(json!({"num_experts": 8}), json!({})), "vision_config.num_experts"),
        (llava(json!({}), json!({"projector_layers": 6})), "projector_layers"),
    ] {
        assert!(
            estimate.weights.certainty != Certainty::Exact && estimate.notes.concat().contains(key),
            "{estimate:?}"
        );
    }
}

#[test]
fn what_a_config_leaves_unsaid_is_as_transformers_takes_it() {
    let mistral = |more| {
        with(&config("mistral", [32, 4096, 14336, 32, 8, 32_000], more), tokens(8192)).kv.unwrap().bytes.0
    };
    assert_eq!((mistral(json!({})), mistral(json!({"sliding_window": null}))), (512 * MIB, 1024 * MIB));
    let base = |kind, vocabulary, more| {
        with(&config(kind, [12, 768, 3072, 12, 12, vocabulary], more), Workload::default())
    };
    let pretraining = json!({"architectures": ["BertForPreTraining"], "max_position_embeddings": 512});
    assert_eq!(base("bert", 30_522, pretraining).parameters, Some(110_106_428));
    assert_eq!(base("roberta", 50_265, json!({"max_position_embeddings": 514})).tokens, 512);
    let embedder = base(
        "gemma3_text",
        262_144,
        json!({"architectures": ["Gemma3TextModel"], "use_bidirectional_attention": true}),
    );
    assert_eq!(embedder.kv.unwrap().bytes.0, 0);
}

#[test]
fn whole_layers_may_be_exempt_from_quantisation() {
    let exempting = |name: &str| {
        let quantisation = json!({"quant_method": "fp8", "ignored_layers": [name]});
        with(&llama_8b(json!({"quantization_config": quantisation})), tokens(1))
    };
    let [none, one] = ["lm_head", "model.layers.0.*"].map(|name| exempting(name).weights.bytes.0);
    // A byte more for each of the layer's 218,103,808 values, less a scale for each of its 43,008 rows.
    assert_eq!(one - none, 218_103_808 - 4 * 43_008);
    assert!(exempting("re:model.layers.(0|1).*").assumptions.concat().contains("may keep more of them"));
}
