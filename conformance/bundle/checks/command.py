"""The commands that need no workload of ours."""

from harness.card import Nvml
from harness.loops import LEAK, RECORDING, heap_of, judge_verdict
from harness.rows import Row, Status, ratio
from harness.trial import Stop, Trial

SELF_TEST_STATUSES = {"passed": Status.PASSED, "failed": Status.FAILED}


def self_test(trial: Trial) -> None:
    result = trial.json("doctor", "--self-test", "--devices", trial.card.uuid)
    for check in result["checks"]:
        found, expected = check["recorded"] or "unknown", check["expected"] or "unknown"
        status = SELF_TEST_STATUSES.get(check["status"], Status.UNDECIDED)
        trial.add(Row(status, check["name"], found, "" if found == expected else expected))
    if overhead := result["overhead"]:
        trial.measure("allocation and free", ratio(overhead["recorded_ns"], overhead["unrecorded_ns"]))
    # Each assumption that does not hold is a way in which the simulator differs from this card.
    tested = [fact for fact in result["facts"] if fact["holds"] is not None]
    trial.measure("assumptions that hold", f"{sum(fact['holds'] for fact in tested)} of the {len(tested)} tested")
    for fact in tested:
        if not fact["holds"]:
            trial.measure("wrong assumption", f"{fact['name']}: {fact['observed']}")


def demo(trial: Trial) -> None:
    if code := trial.text("demo", "--no-viewer", "-o", RECORDING):
        trial.equal("exit status", code, 0)
        raise Stop
    report = trial.json("report", RECORDING)
    judge_verdict(trial, report, LEAK)
    leaks = heap_of(trial, report, None)["leaks"]
    trial.equal("leak's file", [leak["file"] for leak in leaks], ["crates/demo/src/server.rs"])
    trial.measure("leak, by NVML", ", ".join(str(leak["nvml"]) for leak in leaks))


def gpus(trial: Trial) -> None:
    nvml = Nvml(trial.card)
    (listed,) = trial.json("gpus", "--devices", trial.card.uuid)["devices"]
    memory = nvml.memory()
    trial.equal("total bytes, by NVML", listed["total_bytes"], memory.total)
    trial.near("free, by NVML", listed["free_bytes"], memory.free)


def doctor(trial: Trial) -> None:
    diagnoses = trial.json("doctor", "--devices", trial.card.uuid)["diagnoses"]
    trial.equal("problems", [diagnosis["kind"] for diagnosis in diagnoses if diagnosis["is_problem"]], [])


CHECKS = {"self-test": self_test, "demo": demo, "gpus": gpus, "doctor": doctor}
