"""Writes GGUF files with the gguf package, and prints what its own reader finds in each."""

import glob
import json

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFEndian, GGUFReader, GGUFWriter, quants

LAYERS, HIDDEN, WIDTH, HEADS, KV_HEADS, VOCABULARY = 6, 256, 512, 4, 2, 1000


def write(name, architecture, kinds, **options):
    writer = GGUFWriter(f"{name}.gguf", architecture, **options)
    writer.add_block_count(LAYERS)
    writer.add_context_length(4096)
    writer.add_embedding_length(HIDDEN)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_key_length(HIDDEN // HEADS)
    writer.add_sliding_window(100)
    writer.add_token_list([f"token {number}" for number in range(VOCABULARY)])
    writer.add_token_scores([0.5] * VOCABULARY)
    writer.add_tensor("output_norm.weight", np.ones(HIDDEN, np.float32))
    matrices = [("token_embd.weight", VOCABULARY)] + [(f"blk.{n}.ffn_up.weight", 3 + n) for n in range(40)]
    for number, (tensor, rows) in enumerate(matrices):
        kind = kinds[number % len(kinds)]
        try:
            data = quants.quantize(np.ones((rows, HIDDEN), np.float32), kind)
        except NotImplementedError:
            values, size = GGML_QUANT_SIZES[kind]
            data = np.zeros((rows, HIDDEN // values * size), np.uint8)
        writer.add_tensor(tensor, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    files = sorted(glob.glob(f"{name}*.gguf"))
    tensors = [tensor for file in files for tensor in GGUFReader(file).tensors]
    return {
        "file": files[-1],
        "architecture": architecture,
        "parameters": sum(int(tensor.n_elements) for tensor in tensors),
        "bytes": sum(int(tensor.n_bytes) for tensor in tensors),
    }


Type = GGMLQuantizationType
# The package still has two f32 scales in this block. ggml has two f16.
GGML_QUANT_SIZES[Type.Q8_1] = (32, 36)
print(json.dumps([
    write("every-type", "llama", list(GGML_QUANT_SIZES)),
    write("split", "qwen2", [Type.Q4_K, Type.Q6_K], split_max_tensors=16),
    write("sliding", "gemma3", [Type.Q8_0]),
    write("big-endian", "llama", [Type.F16], endianess=GGUFEndian.BIG),
    write("unknown", "unknown", [Type.Q4_0]),
]))
