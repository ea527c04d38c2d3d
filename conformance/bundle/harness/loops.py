"""The checks that every workload gets: its loop with and without a leak, the same under a graph, and the overhead."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean

from .rows import mebibytes, ratio
from .trial import Json, Stop, Trial
from .witness import Witness
from .workload import Workload, run

RECORDING = Path("run.vram")
# The findings that accuse nothing and clear nothing.
NEUTRAL_FINDINGS = {"peak", "idle_pool", "fragmented_pool", "idle_graph_memory", "context_remains"}
# The finding, and what `check --no-leaks` exits with.
CLEAN, LEAK, CANNOT_TELL = ("no_leaks", 0), ("leak", 1), ("only_slabs_visible", 3)
# A leak's size is a lower bound, which may leave out warm-up and the newest blocks.
LEAST_SHARE_OF_LEAK = 0.75

Finder = Callable[[Trial], Workload]


def standard_checks(find: Finder, overhead_rounds: int = 1) -> dict[str, Callable[[Trial], None]]:
    """Most telling first, in case time runs out."""
    return {
        "leak": partial(loop, find, ["leak"], LEAK),
        "healthy": partial(loop, find, [], CLEAN),
        "graph": partial(loop, find, ["graph"], CLEAN),
        "overhead": partial(overhead, find, overhead_rounds),
        "graph-leak": partial(loop, find, ["graph", "leak"], LEAK),
    }


def cached_checks(find: Finder) -> dict[str, Callable[[Trial], None]]:
    """For a cache that vramtrace cannot see inside, where both verdicts would be guesses."""
    return {
        "cached-leak": partial(loop, find, ["cache", "leak"], CANNOT_TELL),
        "cached": partial(loop, find, ["cache"], CANNOT_TELL),
    }


def loop(find: Finder, words: list[str], verdict: tuple[str, int], trial: Trial) -> None:
    workload, witness = find(trial), Witness(trial.card)
    account = run(trial, workload, words, RECORDING, witness.watch)
    report = trial.json("report", RECORDING)
    judge_verdict(trial, report, verdict)
    heap = heap_of(trial, report, workload.heap)
    if verdict == LEAK:
        judge_leak(trial, heap, workload.line_of("leak"), account["leaked_bytes"])

    # The end would not do, as a runtime may free everything when it shuts down.
    paused = _report_at(trial, report, witness.unix_s)
    for name, figures in account["figures"].items():
        _compare_figures(trial, name, heap_of(trial, paused, None if name == "driver" else name), figures)
    ledger = heap_of(trial, paused, None)["at"]["ledger"]
    witness.compare(trial, ledger)
    if ledger and not words:
        lines = [line for line in ledger["lines"] if line["bytes"]]
        trial.measure("ledger", ", ".join(f"{line['name']} {mebibytes(line['bytes'])}" for line in lines))
        trial.measure("version", account["version"])
    if "graph" in words:
        _judge_graph(trial, report, account)


def judge_verdict(trial: Trial, report: Json, verdict: tuple[str, int]) -> None:
    trial.text("report", RECORDING, "--stacks")
    flaws = [f"incomplete: {flaw['kind']}" for flaw in report["recordings"][0]["flaws"]]
    kinds = [finding["kind"] for finding in report["findings"] if finding["kind"] not in NEUTRAL_FINDINGS]
    code = trial.text("check", RECORDING, "--no-leaks")
    trial.equal("verdict", [*flaws, *kinds, f"check exits {code}"], [verdict[0], f"check exits {verdict[1]}"])


def judge_leak(trial: Trial, heap: Json, line: str, leaked_bytes: int) -> None:
    leaks = [leak for leak in heap["leaks"] or [] if leak["verdict"] == "growing"]
    trial.equal("leak's line", [f"{Path(leak['file'] or '?').name}:{leak['line']}" for leak in leaks], [line])
    if leaks:
        trial.between("leak's size", leaks[0]["bytes"], LEAST_SHARE_OF_LEAK * leaked_bytes, leaked_bytes)


def heap_of(trial: Trial, report: Json, sub_allocator: str | None) -> Json:
    """A framework's tensors, or else the driver's blocks. Ends the check if the recording lacks them."""
    heaps: list[Json] = report["sub_allocators" if sub_allocator else "devices"]
    for heap in heaps:
        if heap["index"] == 0 and sub_allocator in (None, heap["name"]):
            return heap
    trial.equal("recorded heap", None, sub_allocator or "GPU 0")
    raise Stop


def overhead(find: Finder, rounds: int, trial: Trial) -> None:
    """Times from different runs or machines do not compare, so both sides are timed here, in turn."""
    workload, recording = find(trial), trial.scratch / "timed.vram"
    unrecorded, recorded = [], []
    for _ in range(rounds):
        unrecorded.append(run(trial, workload, ["time"], None)["times_ns"])
        recording.unlink(missing_ok=True)
        recorded.append(run(trial, workload, ["time"], recording)["times_ns"])
    # A recorder that had stood down would cost nothing.
    report = trial.json("report", recording)
    heap_of(trial, report, workload.heap)
    trial.equal("recording's flaws", [flaw["kind"] for flaw in report["recordings"][0]["flaws"]], [])
    for work in unrecorded[0]:
        trial.measure(work, ratio(mean(times[work] for times in recorded), mean(times[work] for times in unrecorded)))


def _report_at(trial: Trial, report: Json, unix_s: float) -> Json:
    return trial.json("report", RECORDING, "--at", f"{_seconds_into(report, unix_s) * 1000:.0f}ms")


def _seconds_into(report: Json, unix_s: float) -> float:
    return float(unix_s - report["recordings"][0]["started_unix_ns"] / 1e9)


def _compare_figures(trial: Trial, heap_name: str, heap: Json, own: Json) -> None:
    """A workload gives a figure as a range if libraries that it does not control allocate too."""
    recorded = {**heap, "live_bytes": heap["at"]["live_bytes"]}
    exact = [field for field, value in own.items() if isinstance(value, int)]
    if exact:
        trial.equal(
            f"own count, {heap_name}",
            "; ".join(f"{field} {recorded[field]}" for field in exact),
            "; ".join(f"{field} {own[field]}" for field in exact),
        )
    for field in own.keys() - exact:
        trial.between(f"own {field}, {heap_name}", recorded[field], *own[field])


def _judge_graph(trial: Trial, report: Json, account: Json) -> None:
    objects = report["recordings"][0]["objects"]
    created = sum(kind["created"] for kind in objects if kind["kind"] == "graph_executable")
    trial.judge("graphs made", created > 0, str(created), "1 or more")
    if not account["capture_unix_s"]:
        return
    # The capture has survived, which shows something only if the sampler ran during it.
    began_s, ended_s = (_seconds_into(report, unix_s) for unix_s in account["capture_unix_s"])
    ledger = heap_of(trial, _report_at(trial, report, mean(account["capture_unix_s"])), None)["at"]["ledger"]
    trial.judge(
        "sample in the capture",
        bool(ledger) and began_s <= ledger["seconds"] <= ended_s,
        f"at {ledger['seconds']:.2f} s" if ledger else "none",
        f"{began_s:.2f} to {ended_s:.2f} s",
    )
