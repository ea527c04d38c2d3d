"""Writes a small model of zeros: write_models.py onnx|gguf FILE."""

import sys

import numpy


def onnx(path: str) -> None:
    from onnx import TensorProto, helper, numpy_helper, save

    weights = [numpy_helper.from_array(numpy.zeros(shape, "f"), name) for name, shape in [("w1", (1000, 3000)), ("w2", (3000, 1000))]]
    nodes = [("MatMul", ["x", "w1"], ["a"]), ("Relu", ["a"], ["b"]), ("MatMul", ["b", "w2"], ["y"])]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", 1000]) for name in "xy")
    graph = helper.make_graph([helper.make_node(*node) for node in nodes], "mlp", [x], [y], weights)
    save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)


def gguf(path: str) -> None:
    from gguf import GGMLQuantizationType, GGUFWriter, quants

    width, hidden, layers, vocabulary = 512, 1536, 4, 2000
    writer = GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(layers)
    writer.add_head_count(8)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(vocabulary)
    writer.add_tokenizer_model("none")
    shapes = {"token_embd": (vocabulary, width), "output": (vocabulary, width), "output_norm": (width,)}
    for layer in range(layers):
        parts = {f"attn_{name}": (width, width) for name in ["q", "k", "v", "output"]}
        parts |= {"attn_norm": (width,), "ffn_norm": (width,), "ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in parts.items()}
    for name, shape in shapes.items():
        kind = GGMLQuantizationType.Q8_0 if len(shape) == 2 else GGMLQuantizationType.F32
        writer.add_tensor(f"{name}.weight", quants.quantize(numpy.zeros(shape, "f"), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
