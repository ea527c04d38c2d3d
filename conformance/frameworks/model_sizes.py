"""Has transformers save a config for each family, and prints what it makes of each as JSON.

Models are built on the meta device, so that they take no memory.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import torch
import transformers

TOKENS = 7
# More than any sliding window or chunk holds.
MANY_TOKENS = 8200
# These have no window, and take too long for that many tokens or have too few positions.
ONLY_SHORT = ("T5", "Whisper", "GPT2", "Qwen3Next", "Qwen3_5", "MiniMaxFor", "NemotronH")
BERT_HEADS = ["Model", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"]
DECODERS = """Llama Mistral Ministral3 Mixtral Qwen2 Qwen2Moe Qwen3 Qwen3Moe Qwen3Next Qwen3_5 Qwen3_5Moe Gemma
Gemma2 Gemma3 Gemma4 Llama4 GptOss Glm4Moe GlmMoeDsa Olmo2 Olmo3 MiniMax MiniMaxM2 NemotronH Phi3 DeepseekV3
DeepseekV32"""
COMPOSITES = "Qwen2VL Qwen2_5_VL Qwen3VL Qwen3VLMoe Qwen3_5 Qwen3_5Moe Gemma3 Llama4 Mllama Llava Mistral3 T5 Whisper"
# Each class with its default config, and then with keys that take other paths.
CASES: list[tuple[str, dict[str, Any]]] = [
    *[(f"{family}ForCausalLM", {}) for family in DECODERS.split()],
    *[(f"{family}ForConditionalGeneration", {}) for family in COMPOSITES.split()],
    *[(family + head, {}) for family in ["Bert", "Roberta", "XLMRoberta", "ModernBert"] for head in BERT_HEADS],
    *[(name, {}) for name in ["GPT2LMHeadModel", "MistralModel", "T5EncoderModel", "Qwen2ForTokenClassification"]],
    ("BertForPreTraining", {}),
    ("MinistralForCausalLM", {"head_dim": 128}),
    ("DeepseekV2ForCausalLM", {"num_experts_per_tok": 6}),
    ("Qwen2ForCausalLM", {"use_sliding_window": True, "max_window_layers": 20}),
    ("Qwen3ForSequenceClassification", {"num_labels": 5}),
    ("Gemma4ForConditionalGeneration", {"vision_config": {}}),
    ("Gemma4ForCausalLM", {"num_kv_shared_layers": 12, "use_double_wide_mlp": True}),
    ("Gemma4ForCausalLM", {"attention_k_eq_v": True, "num_global_key_value_heads": 2}),
    ("GlmMoeDsaForCausalLM", {"index_topk_freq": 4, "num_hidden_layers": 10}),
    ("Llama4ForCausalLM", {"interleave_moe_layer_step": 2}),
    ("NemotronHForCausalLM", {"moe_latent_size": 1024}),
    ("T5ForConditionalGeneration", {"feed_forward_proj": "gated-gelu", "num_decoder_layers": 2}),
]


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)
    elif "Cache" in type(value).__name__ or "Layer" in type(value).__name__:
        yield from tensors_in(vars(value))


def cached_values(name: str, config: Any, length: int) -> int:
    """How many values the cache holds after one pass."""
    if name.startswith(("T5", "Whisper")):
        model = getattr(transformers, name)(config)
        tokens = torch.zeros(1, length, dtype=torch.long)
        source = torch.zeros(1, config.num_mel_bins, 3000) if name.startswith("Whisper") else tokens
        cache = model(source, decoder_input_ids=tokens).past_key_values
    else:
        with torch.device("meta"):
            model = getattr(transformers, name)(config)
            for path, module in model.named_modules():
                # Routing depends on values, which the meta device does not have.
                if path.endswith("experts"):
                    module.forward = lambda states, *_, **__: states
            if name == "Gemma4ForConditionalGeneration":
                # Its masks depend on values too.
                model = model.get_decoder()
            cache = model(torch.zeros(1, length, dtype=torch.long), use_cache=True).past_key_values
    kept = sum(tensor.numel() for tensor in tensors_in(cache) if tensor.is_floating_point() and tensor.dim() > 1)
    # Between passes, a full window has dropped one token to make room for the next.
    windows = [layer for layer in getattr(cache, "layers", []) if getattr(layer, "is_sliding", False)]
    full = [layer for layer in windows if layer.keys is not None and layer.keys.shape[-2] < length]
    return kept + sum(part[..., 0, :].numel() for layer in full for part in (layer.keys, layer.values))


def describe(index: int, name: str, keys: dict[str, Any]) -> dict[str, Any]:
    kind = getattr(transformers, name)
    config = kind.config_class(architectures=[name], **keys)
    config.save_pretrained(f"{index}")
    with torch.device("meta"):
        model = kind(config)
    parameters = sum(parameter.numel() for parameter in model.parameters())
    if name.startswith("DeepseekV3For"):
        # Its published count has the routers' biases, which transformers keeps as buffers.
        parameters += sum(bias.numel() for path, bias in model.named_buffers() if path.endswith("correction_bias"))
    generates = name.endswith(("ForCausalLM", "ForConditionalGeneration", "LMHeadModel"))
    lengths = [TOKENS] if name.startswith(ONLY_SHORT) else [TOKENS, MANY_TOKENS]
    with torch.no_grad():
        caches = [{"tokens": n, "values": cached_values(name, config, n)} for n in lengths if generates]
    return {"class": name, "folder": f"{index}", "parameters": parameters, "caches": caches}


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    json.dump([describe(index, *case) for index, case in enumerate(CASES)], sys.stdout)
