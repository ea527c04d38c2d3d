"""Writes a few small, valid inputs for each target into corpus/."""

import json
import pathlib
import pickle
import struct
import subprocess

HERE = pathlib.Path(__file__).parent


def seed(target, *inputs):
    folder = HERE / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for number, contents in enumerate(inputs):
        (folder / f"seed{number}").write_bytes(contents.encode() if isinstance(contents, str) else contents)


snapshot = (HERE / "../tests/fixtures/format-1.vram").read_bytes()
payloads, offset = [], 16
while offset < len(snapshot):
    (size,) = struct.unpack_from("<I", snapshot, offset + 8)
    raw = subprocess.run(["zstd", "-d"], input=snapshot[offset + 24 :][:size], capture_output=True, check=True).stdout
    payloads.append(struct.pack("<BH", snapshot[offset + 4], len(raw[:65535])) + raw[:65535])
    offset += 24 + size
of_kinds = lambda *kinds: b"".join(payload for payload in payloads if payload[0] in kinds)
seed("snapshot", snapshot, b"".join(payloads), of_kinds(3, 6), b"\x07\x0b\x00" + b'{"times":1}' + of_kinds(4, 3, 6))

frames = [{"name": "at::_ops::mm::call(int)", "filename": "??", "line": 0}, {"name": "f", "filename": "/job/a.py", "line": 3}]
actions = ["free_completed", "segment_alloc", "alloc", "annotate", "free_requested", "free_completed", "alloc", "oom"]
entry = {"addr": 1 << 40, "size": 512, "stream": 0, "frames": frames, "device_free": 9, "user_metadata": '{"a":1}'}
trace = [{"action": action, "time_us": 10**15 + n, **entry} for n, action in enumerate(actions)]
block = {"size": 512, "requested_size": 500, "state": "active_allocated", "history": [{"real_size": 1, "frames": frames}]}
segment = {"device": 0, "address": 1 << 40, "total_size": 1 << 21, "is_expandable": True, "segment_pool_id": (0, 0), "blocks": [block]}
annotations = [{"name": "step", "stage": stage, "time_us": 10**15 + 3} for stage in ["START", "END"]]
whole = {"segments": [segment], "device_traces": [trace, [dict(trace[2])]], "external_annotations": annotations}
seed("pickle", *(pickle.dumps(whole, protocol) for protocol in [2, 4]), pickle.dumps([segment], 5))

table = "timestamp, index, name, memory.used [MiB], power.draw [W]\n" + "".join(
    f"2026/01/02 03:04:{n:02}.500, {n % 2}, T4, {100 * n} MiB, [N/A]\n" for n in range(24)
)
smi_table = """Fri Jan  2 03:04:05 2026
| NVIDIA-SMI 550.54 |
|   0  T4  On | 00000000:01:00.0 Off | 0 |
| N/A 61C P0 22W / 70W | 1386MiB / 15360MiB | 3% Default |
+---+
| MIG devices: |
| Processes: |
|   0  N/A  N/A  7  C+G  a b  4MiB |
+---+
"""
smi_query = """==NVSMI LOG==
Timestamp : Fri Jan  2 03:04:05 2026
GPU 00000000:01:00.0
  Product Name : T4
  FB Memory Usage
    Total : 15360 MiB
    Used : 5 MiB
  Processes
    Process ID : 7
      Name : a
      Used GPU Memory : 4 MiB
"""
smi_xml = """<?xml version="1.0" ?>
<nvidia_smi_log><timestamp>Fri Jan  2 03:04:05 2026</timestamp>
<gpu id="0:1.0"><fb_memory_usage><used>5 MiB</used></fb_memory_usage>
<processes><process_info><pid>7</pid><process_name>a&amp;b</process_name><used_memory>4 MiB</used_memory></process_info></processes>
</gpu></nvidia_smi_log>
"""
card = {"index": 0, "memory.used": 5, "memory.total": 15360, "processes": [{"pid": 7, "command": "a", "gpu_memory_usage": 4}]}
gpustat = {"hostname": "n0", "query_time": "2026-01-02T03:04:05", "gpus": [card]}
seed(
    "log",
    table,
    table[:200].encode("utf-16"),
    'time;used\n1.2.2026 3:04 PM;"1.094"\n2.2.2026 0:00;5E+03\n',
    "#Date Time gpu pwr fb\n#YYYYMMDD HH:MM:SS Idx W MB\n20260102 03:04:05 0 - 7\n",
    "timestamp, gpu_uuid, pid, process_name, used_gpu_memory [MiB]\n1760000000, GPU-1, 7, a,b, 5 MiB\n",
    '{"time":"2026-01-02T03:04:05Z","source":"driver","index":0,"used_bytes":5,"processes":[{"pid":1,"used_bytes":2}]}\n',
    2 * smi_table,
    2 * smi_query,
    2 * smi_xml,
    2 * "n0  Fri Jan  2 03:04:05 2026  550.54\n\x1b[36m[0]\x1b[m T4 | 27'C, 3 % (E: 0 %), 9 / 70 W | 103 / 16384 MB | a:b/7(9M)\n",
    json.dumps(gpustat) + "\n" + json.dumps(gpustat, indent=1),
    "gpu_uuid, pid, max_memory_usage [MiB], time [ms]\nGPU-1, 7, 5 MiB, 9 ms\n",
    2 * "== Fri Jan  2 03:04:05 UTC 2026 ==\nindex, memory.used\n0, 5\n1, 6\npid, used_gpu_memory\n7, 5\n----\n",
    2 * "1760000000\n0, 700, 24576\n1, 900, 24576\n",
    "time,host,box,gpu,cpu,memory_used,vram_mb\n1:02,a,c,0,1,9.5,5\n1:02,b,d,0,1,9.5,6\n",
    "Zeit,Belegt (GB)\n1:02,0.5\n",
    "step,allocated_gb,reserved_gb\n0,5.5,9.5\n",
    2 * "== n1 ==\nindex, mem_used\n0, 900\n== n2 ==\nindex, mem_used\n0, 800\n",
)

tensors = json.dumps({"model.layers.0.self_attn.k_proj.weight": {"dtype": "BF16", "shape": [8, 8], "data_offsets": [0, 128]}}).encode()
text = lambda string: struct.pack("<Q", len(string)) + string.encode()
sizes = {"block_count": 1, "embedding_length": 32, "feed_forward_length": 32, "attention.head_count": 2, "context_length": 512}
gguf = b"GGUF" + struct.pack("<IQQ", 3, 1, len(sizes) + 2) + text("general.architecture") + struct.pack("<I", 8) + text("llama")
gguf += text("tokenizer.ggml.tokens") + struct.pack("<IIQ", 9, 8, 1) + text("a")
gguf += b"".join(text(f"llama.{key}") + struct.pack("<II", 4, size) for key, size in sizes.items())
gguf += text("token_embd.weight") + struct.pack("<IQQIQ", 2, 32, 1, 8, 0) + bytes(96)
config = {"model_type": "mixtral", "num_hidden_layers": 2, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2,
          "num_key_value_heads": 1, "vocab_size": 9, "num_local_experts": 2, "num_experts_per_tok": 1, "sliding_window": 4}
more = {"head_dim": 4, "layer_types": ["sliding_attention", "full_attention"], "moe_intermediate_size": 4, "q_lora_rank": 2,
        "kv_lora_rank": 2, "qk_rope_head_dim": 2, "qk_nope_head_dim": 2, "v_head_dim": 2, "index_n_heads": 1,
        "index_head_dim": 2, "num_experts": 2, "num_kv_shared_layers": 1, "max_position_embeddings": 8,
        "cross_attention_layers": [1], "vision_config": {"image_size": 28, "patch_size": 14}, "encoder_layers": 1,
        "encoder_attention_heads": 1, "encoder_ffn_dim": 8, "max_source_positions": 8, "num_mel_bins": 2,
        "linear_key_head_dim": 2, "linear_value_head_dim": 2, "linear_num_key_heads": 1, "linear_num_value_heads": 1,
        "linear_conv_kernel_dim": 4, "mamba_num_heads": 1, "mamba_head_dim": 2, "ssm_state_size": 2, "conv_kernel": 4,
        "n_groups": 1, "hybrid_override_pattern": "M*", "quantization_config": {"quant_algo": "NVFP4", "ignore": ["0.mlp"]}}
families = "gemma3 gemma4 llama4 mllama gpt_oss glm_moe_dsa qwen2_vl qwen3_vl qwen3_5 nemotron_h minimax bert modernbert t5 whisper"
others = [config | more | {"model_type": family} | kinds for family in families.split() for kinds in [{}, {"layer_types": []}]]
seed("weights", struct.pack("<Q", len(tensors)) + tensors + bytes(128), gguf, *map(json.dumps, [config, *others]))
