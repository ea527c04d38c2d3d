//! Estimates from the headers of weight files, honest and not.

mod support;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use support::*;
use vramtrace_estimate::{Certainty, Estimate, Format, Workload};

fn framed(header: &Value, data_bytes: usize) -> Vec<u8> {
    let json = header.to_string();
    [&(json.len() as u64).to_le_bytes(), json.as_bytes(), &vec![0; data_bytes]].concat()
}

/// Each tensor has four bytes a value.
fn safetensors(tensors: &[(&str, &str, &[u64])]) -> Vec<u8> {
    let (mut header, mut end) = (json!({"__metadata__": {"format": "pt"}}), 0);
    for (name, dtype, shape) in tensors {
        let size = 4 * shape.iter().product::<u64>();
        header[name] = json!({"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]});
        end += size;
    }
    framed(&header, end as usize)
}

/// A Llama of two layers, of which only a q8_0 embedding and an f32 norm are there.
fn gguf() -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let numbers = [
        ("block_count", 2u32),
        ("embedding_length", 64),
        ("feed_forward_length", 128),
        ("attention.head_count", 4),
    ];
    let mut file = [&b"GGUF"[..], &3u32.to_le_bytes(), &2u64.to_le_bytes(), &6u64.to_le_bytes()].concat();
    file.extend([text("general.architecture"), 8u32.to_le_bytes().into(), text("llama")].concat());
    file.extend(
        [text("tokenizer.ggml.tokens"), [9u32, 8, 2, 0].map(u32::to_le_bytes).concat(), text("a"), text("b")]
            .concat(),
    );
    for (key, value) in numbers {
        file.extend([text(&format!("llama.{key}")), [4, value].map(u32::to_le_bytes).concat()].concat());
    }
    for (name, sides, code, offset) in
        [("token_embd.weight", &[64u64, 10][..], 8u32, 0u64), ("output_norm.weight", &[64], 0, 704)]
    {
        let sides = [
            (sides.len() as u32).to_le_bytes().into(),
            sides.iter().flat_map(|side| side.to_le_bytes()).collect::<Vec<_>>(),
        ];
        file.extend(
            [text(name), sides.concat(), code.to_le_bytes().into(), offset.to_le_bytes().into()].concat(),
        );
    }
    file.resize(file.len().next_multiple_of(32) + 704 + 256, 0);
    file
}

fn read(name: &str, contents: &[u8]) -> Result<Estimate, String> {
    let folder = tempfile::tempdir().unwrap();
    estimate_of(&write(folder.path(), name, contents), &Workload { tokens: Some(100), ..Workload::default() })
}

#[test]
fn shards_are_found_from_the_folder_the_index_or_any_one_of_them() {
    let temporary = tempfile::tempdir().unwrap();
    let (folder, names) =
        (temporary.path(), ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]);
    // Two norms and 7 matrices of 8 by 8 in the one layer, the last norm, and the embedding.
    let config = config("llama", [1, 8, 8, 2, 2, 100], json!({"tie_word_embeddings": true}));
    write(folder, "config.json", config.to_string());
    write(
        folder,
        names[0],
        safetensors(&[
            ("model.embed_tokens.weight", "F32", &[100, 8]),
            ("model.layers.0.rotary.inv_freq", "F32", &[2]),
        ]),
    );
    let second = write(
        folder,
        names[1],
        safetensors(&[("lm_head.weight", "F32", &[100, 8]), ("model.layers.0.all", "F32", &[59, 8])]),
    );
    let by_name = estimate_of(&second, &Workload::default()).unwrap();
    assert_eq!(
        (by_name.parameters, by_name.weights.bytes.0, by_name.weights.certainty),
        (Some(1272), 5088, Certainty::Exact)
    );
    assert_eq!(by_name.stored_bytes.unwrap().0, 5088 + 3208);
    assert_eq!(by_name.notes.len(), 3);
    assert!(
        by_name.notes[1].contains("800 more values") && by_name.notes[2].contains("agree with the config")
    );
    assert_eq!(
        estimate_of(folder, &Workload { dtype: Some(Format::F16), ..Workload::default() })
            .unwrap()
            .weights
            .bytes
            .0,
        2544
    );

    write(folder, "consolidated.safetensors", safetensors(&[("all", "F32", &[1272])]));
    assert!(estimate_of(folder, &Workload::default()).unwrap_err().contains("several sets of weights"));
    let index = write(
        folder,
        "model.safetensors.index.json",
        json!({"weight_map": {"a": names[0], "b": names[1]}}).to_string(),
    );
    for path in [folder, &index] {
        assert_eq!(estimate_of(path, &Workload::default()).as_ref(), Ok(&by_name));
    }
    std::fs::remove_file(second).unwrap();
    assert!(
        estimate_of(folder, &Workload::default())
            .unwrap_err()
            .contains(&format!("{}: No such file", names[1]))
    );
}

#[test]
fn files_with_less_than_the_config_are_a_lower_bound_and_an_adapter_is_not_the_model() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "config.json", config("llama", [1, 8, 8, 2, 2, 100], json!({})).to_string());
    let adapter =
        write(folder.path(), "adapter_model.safetensors", safetensors(&[("lora_a", "F32", &[2, 8])]));
    let [alone, whole] =
        [&adapter, folder.path()].map(|path| estimate_of(path, &Workload::default()).unwrap().weights);
    assert_eq!((alone.certainty, whole.bytes.0), (Certainty::AtLeast, 2 * 2072));
}

#[test]
fn without_a_known_config_only_the_weights_are_known() {
    let estimate =
        read("w.safetensors", &safetensors(&[("a.qweight", "I32", &[16, 128]), ("a.scales", "F32", &[128])]))
            .unwrap();
    assert_eq!((estimate.weights.bytes.0, estimate.parameters), (8704, None));
    assert_eq!((estimate.kv, estimate.activations, estimate.total()), (None, None, None));
}

#[test]
fn an_unknown_decoder_with_the_usual_keys_is_approximate() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "model.safetensors", safetensors(&[("w", "F32", &[16, 128])]));
    write(folder.path(), "config.json", config("new", [2, 128, 512, 4, 2, 16], json!({})).to_string());
    let estimate = estimate_of(folder.path(), &Workload { tokens: Some(10), ..Workload::default() }).unwrap();
    let kv = estimate.kv.unwrap();
    assert_eq!((estimate.family, estimate.weights.certainty), (None, Certainty::Exact));
    assert_eq!((kv.bytes.0, kv.certainty), (10 * 2 * 2 * 64 * 4, Certainty::Approximate));
    assert!(
        estimate.notes[0].contains("\"new\" is not known") && estimate.notes[0].contains("vramtrace plan")
    );
}

#[test]
fn gguf_gives_the_stored_sizes_and_the_kv_cache() {
    let estimate = read("model.gguf", &gguf()).unwrap();
    assert_eq!(
        (estimate.family, estimate.parameters, estimate.weights.bytes.0),
        (Some("Llama"), Some(704), 680 + 256)
    );
    assert_eq!(estimate.kv.unwrap().bytes.0, 100 * 2 * 2 * 64 * 2);
}

#[test]
fn a_lying_header_is_refused_by_name() {
    let tensor =
        |shape: Value, offsets: [u64; 2]| json!({"dtype": "F16", "shape": shape, "data_offsets": offsets});
    let patched = |at: usize, bytes: &[u8]| [&gguf()[..at], bytes, &gguf()[at + bytes.len()..]].concat();
    for (name, contents, message) in [
        (
            "w.safetensors",
            [&u64::MAX.to_le_bytes()[..], b"{}"].concat(),
            "claims to be 18446744073709551615 bytes long",
        ),
        (
            "w.safetensors",
            framed(&json!({"w": tensor(json!([100]), [0, 8])}), 8),
            "\"w\" needs 200 bytes, but lies from 0 to 8",
        ),
        (
            "w.safetensors",
            framed(&json!({"w": tensor(json!([100]), [0, 200])}), 8),
            "claims 200 bytes of weights and it holds 8",
        ),
        (
            "w.safetensors",
            framed(&json!({"w": tensor(json!([1u64 << 63, 4]), [0, 0])}), 0),
            "\"w\" has the absurd shape",
        ),
        (
            "w.safetensors",
            framed(&json!({"a": tensor(json!([4]), [0, 8]), "b": tensor(json!([4]), [4, 12])}), 12),
            "\"b\" starts at 4",
        ),
        ("w.safetensors", b"version https://git-lfs.github.com/spec/v1".to_vec(), "Git LFS pointer"),
        ("w.gguf", patched(4, &[1]), "GGUF version 1"),
        ("w.gguf", patched(8, &[0xff; 8]), "the number of tensors is 18446744073709551615"),
        (
            "w.gguf",
            patched(56, &[0xff; 8]),
            "the value of \"general.architecture\" runs past the end of the file",
        ),
        ("w.gguf", gguf()[..gguf().len() - 1].to_vec(), "claims 960 bytes of weights and it holds 959"),
    ] {
        let error = read(name, &contents).unwrap_err();
        assert!(error.contains(name) && error.contains(message), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_header_never_gives_more_weights_than_the_file_holds(
        is_gguf: bool,
        damage in prop::collection::vec((0..400usize, any::<u8>()), 1..4),
    ) {
        let (name, mut file) = match is_gguf {
            true => ("w.gguf", gguf()),
            false => ("w.safetensors", safetensors(&[("a", "F32", &[10, 10]), ("b", "I32", &[7])])),
        };
        damage.into_iter().for_each(|(at, byte)| file[at] = byte);
        let weights = read(name, &file).map_or(0, |estimate| estimate.weights.bytes.0);
        prop_assert!(weights < file.len() as u64);
    }
}
