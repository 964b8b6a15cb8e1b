"""Warm code under --trace=soft, beside the same code run natively and under callgrind."""

import os
import statistics
import subprocess

from measure import Results
from support.sandbox import Sandbox

PAIRS = 7
TURNS = 31


def times(result: subprocess.CompletedProcess[str]) -> dict[str, int]:
    return {name: int(time) for name, time in map(str.split, result.stdout.splitlines())}


def take_turn(process: subprocess.Popen[str]) -> int:
    assert process.stdin and process.stdout
    process.stdin.write("\n")
    process.stdin.flush()
    return int(process.stdout.readline())


def ratio_in_turns(box: Sandbox, *recorder: object) -> float:
    """Two copies alternate on one CPU, so that each pair of rounds meets the same machine."""
    command = ("taskset", "-c", min(os.sched_getaffinity(0)), box.program("bench_soft"), "turns")
    native = box.start(*command, stdin=subprocess.PIPE)
    other = box.start(*recorder, *command, stdin=subprocess.PIPE)
    ratio = statistics.median(take_turn(other) / take_turn(native) for _ in range(TURNS))
    for process in (native, other):
        process.communicate(timeout=60)
    return ratio


def median_ratio(box: Sandbox, *recorder: object) -> float:
    """Where a process's memory happens to lie changes its speed, so several are compared."""
    return statistics.median(ratio_in_turns(box, *recorder) for _ in range(PAIRS))


def run(box: Sandbox, results: Results) -> None:
    program = box.program("bench_soft")
    runs = [times(box.run(program)) for _ in range(5)]
    native = {kind: min(run[kind] for run in runs) for kind in runs[0]}
    inside = times(box.record(program, "inside", flags=["--trace=soft"]))
    # Dropped packets would flatter the figures.
    results.at_most("gaps in the trace", box.json("trace", "stats")["gaps"], 0)
    callgrind = times(box.run("valgrind", "--tool=callgrind", program))

    results.figure("an empty window", inside["empty"] - native.pop("empty"), "ns")
    for kind, time in native.items():
        results.at_most(f"{kind} in a window, against native", inside[kind] / time, 20, "x")
        results.at_most(f"{kind} in a window, against callgrind", inside[kind] / callgrind[kind],
                        1, "x")
    results.figure("native against native, which is the noise", median_ratio(box), "x")
    results.at_most("outside windows, against native",
                    median_ratio(box, box.binary, "record", "--trace=soft", "--"), 1.05, "x")
