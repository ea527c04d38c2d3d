"""PyTorch programs for the conformance suite: pytorch.py SCENARIO [ARGUMENT...].

Each writes what PyTorch itself says of its memory to truth.json.
"""

import ctypes
import json
import os
import select
import sys
import threading
from pathlib import Path

import torch
from segments import summarise
from torch import nn

MIB = 1 << 20


def train(model, batch, steps=3):
    optimiser = torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        loss = model(batch).float().pow(2).mean()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model, optimiser


def mlp():
    return nn.Sequential(nn.Linear(1000, 3000), nn.ReLU(), nn.Linear(3000, 1024)).cuda()


def models(gpt2):
    kept = [train(mlp(), torch.randn(250, 1000, device="cuda"))]
    layer = nn.TransformerEncoderLayer(256, 4, 1000, batch_first=True)
    with torch.autocast("cuda", dtype=torch.bfloat16):
        kept.append(train(nn.TransformerEncoder(layer, 2).cuda(), torch.randn(3, 100, 256, device="cuda")))
    convolution = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 8, 3)).cuda()
    kept.append(train(convolution, torch.randn(5, 3, 70, 70, device="cuda")))
    torch.cuda.empty_cache()

    with torch.cuda.stream(torch.cuda.Stream()):
        kept.append(torch.ones(777, device="cuda"))
        kept.append(torch.cuda.caching_allocator_alloc(12345))
    kept.append(torch.randn(5000, device="cuda").sort())
    kept.append(torch.zeros(1001, device="cuda:1"))
    kept.append(generate(gpt2))
    report_and_keep(kept)


def generate(folder):
    import transformers

    model = transformers.GPT2LMHeadModel.from_pretrained(folder, n_layer=2).cuda()
    prompt = torch.zeros(1, 30, dtype=torch.long, device="cuda")

    # `generate` has a kernel work out whether to stop, and the simulator runs no kernel.
    def stop_after_ten(tokens, _scores):
        if tokens.shape[1] == 40:
            raise StopIteration(model, tokens)
        return torch.zeros(1, dtype=torch.bool, device="cuda")

    try:
        model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=20, pad_token_id=0, stopping_criteria=[stop_after_ten]
        )
    except StopIteration as stop:
        return stop.args
    raise AssertionError("generate stopped early")


def graph():
    model, batch = mlp(), torch.randn(8, 1000).pin_memory().cuda(non_blocking=True)
    captured = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(batch)
        with torch.cuda.graph(captured):
            output = model(batch)
    captured.replay()
    report_and_keep(output)


def serve(leaks, steps="150"):
    model, kept = mlp(), []
    optimiser = torch.optim.AdamW(model.parameters())
    for _ in range(int(steps)):
        out = model(torch.randn(256, 1000, device="cuda"))
        out.pow(2).mean().backward()  # site: backward
        optimiser.step()
        optimiser.zero_grad()
        kept.append(out.detach() * 2)  # site: leak
        if leaks != "leak":
            kept.clear()
    write_truth()


def prefill():
    """A Llama of transformers', with the config in this folder, reads a prompt of 512 tokens."""
    import transformers

    config = transformers.LlamaConfig.from_json_file("config.json")
    with torch.device("cuda"), torch.no_grad():
        model = transformers.AutoModelForCausalLM.from_config(config, torch_dtype=torch.bfloat16)
        report_and_keep(model(torch.zeros(1, 512, dtype=torch.long), use_cache=True))


def keep_leaking():
    """Until its input is closed."""
    kept = [torch.ones(1, device="cuda")]
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0.005)[0]:
        kept.append(torch.ones(MIB // 64, device="cuda") * 2)  # site: slow leak


def load_pinned():
    for _ in range(20):
        batch = [torch.empty(MIB // 4).pin_memory() for _ in range(8)]
        batch[0].cuda()
        del batch
    loader = torch.utils.data.DataLoader(torch.zeros(64, 1024), batch_size=8, num_workers=2, pin_memory=True)
    for batch in loader:
        batch.cuda(non_blocking=True)


def beside_the_profiler():
    """For the CPU only, as the simulator has no CUPTI. It is told of the GPU's blocks all the same."""
    with torch.autograd.profiler_legacy.profile(profile_memory=True) as profiler:
        kept = [torch.ones(1000), torch.ones(MIB, device="cuda")]
    assert max(event.device_memory_usage for event in profiler.function_events) == 4 * MIB
    report_and_keep(kept)


def miscount():
    """Leaks, after a report of the kind that an allocator unknown to the hook might make."""
    first = torch.ones(1, device="cuda")
    report = ctypes.CDLL("libc10.so")._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
    report(ctypes.c_void_p(first.data_ptr()), ctypes.c_int64(512), ctypes.c_size_t(7), ctypes.c_size_t(0), 1)
    serve("leak")


def two_backwards():
    """The two passes take turns on the autograd thread, and their gradients differ in size."""
    barrier = threading.Barrier(2)

    def chain(size):
        leaf = torch.ones(size, device="cuda", requires_grad=True)
        result = leaf
        for _ in range(200):
            result = result.sin()
        loss = result.sum()
        barrier.wait()
        return loss

    def first():
        for _ in range(5):
            loss = chain(1000)
            loss.backward()  # site: first backward

    def second():
        for _ in range(5):
            loss = chain(3000)
            loss.backward()  # site: second backward

    threads = [threading.Thread(target=work) for work in (first, second)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    write_truth()


def run_out(how):
    def block(mebibytes):
        return torch.empty(mebibytes * MIB - 3, dtype=torch.uint8, device="cuda")  # site: refused

    kept = []
    try:
        if how == "fragmented":
            block(1500)
            kept = [block(30) for _ in range(50)][::2]
            block(600)
        while True:
            block(8)
            kept.append(torch.empty(12 * MIB, dtype=torch.uint8, device="cuda"))  # site: hoard
    except torch.cuda.OutOfMemoryError:
        report_and_keep(kept)


def write_truth():
    assert torch.cuda.is_initialized() and torch.cuda.get_device_name() == "Simulated GPU"
    truth = {"statistics": [torch.cuda.memory_stats(index) for index in range(torch.cuda.device_count())]}
    if torch.cuda.get_allocator_backend() == "native":
        truth |= summarise(torch.cuda.memory._snapshot()["segments"])
    with open("truth.json", "w") as file:
        json.dump(truth, file)


def llama(tokens, source=None):
    """One prompt through transformers' Llama, or through an edited copy of its `source`."""
    import transformers
    from transformers.models.llama import modeling_llama

    if source:
        exec(compile(Path(source).read_text(), source, "exec"), vars(modeling_llama))
    config = transformers.LlamaConfig(
        hidden_size=1024, intermediate_size=4096, num_hidden_layers=3, num_attention_heads=16, num_key_value_heads=4,
        vocab_size=8000, max_position_embeddings=8192, attn_implementation="eager",
    )  # fmt: skip
    model = modeling_llama.LlamaForCausalLM(config).cuda()
    with torch.inference_mode():
        model(torch.zeros(1, int(tokens), dtype=torch.long, device="cuda"))
    write_truth()


def fused_prefill(folder: str, tokens: str) -> None:
    """One prompt through the model of a config, with fused attention."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder)
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, torch_dtype=torch.bfloat16, attn_implementation="sdpa")
    if hasattr(config, "num_local_experts"):
        # The simulator runs no router, so each expert is given an even share of the tokens.
        share = int(tokens) * config.num_experts_per_tok // config.num_local_experts
        torch.where = lambda _mask: torch.zeros(2, share, dtype=torch.long, device="cuda").unbind()
    torch.cuda.reset_peak_memory_stats()
    with torch.inference_mode():
        model(torch.zeros(1, int(tokens), dtype=torch.long, device="cuda"), num_logits_to_keep=1)
    write_truth()


def train_on_request() -> None:
    """Trains for as many steps as each line of standard input says, and answers with PyTorch's figures."""
    model, batch, history = mlp(), torch.randn(250, 1000, device="cuda"), []
    optimiser = torch.optim.AdamW(model.parameters())
    print("ready", flush=True)
    for line in sys.stdin:
        for _ in range(int(line) if line.strip().isdigit() else 0):
            output = model(batch)
            output.pow(2).mean().backward()
            optimiser.step()
            optimiser.zero_grad()
            history.append(output.detach() * 2)  # site: leak when attached
            del output
        print(os.getpid() if line == "pid\n" else json.dumps(torch.cuda.memory_stats()), "done", flush=True)


def report_and_keep(_tensors):
    """Ends without Python's own clean-up, so that the recording ends with these tensors live."""
    write_truth()
    os._exit(0)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
