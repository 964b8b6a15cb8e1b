"""Warm code under --trace=soft, beside the same code run natively and under callgrind."""

import statistics
import subprocess

from measure import Results
from support.sandbox import Sandbox


def times(result: subprocess.CompletedProcess[str]) -> dict[str, int]:
    return {name: int(time) for name, time in map(str.split, result.stdout.splitlines())}


def run(box: Sandbox, results: Results) -> None:
    program = box.program("bench_soft")
    pairs = [(times(box.run(program)), times(box.record(program, flags=["--trace=soft"])))
             for _ in range(5)]
    native, outside = ({kind: min(run[kind] for run in runs) for kind in runs[0]}
                       for runs in zip(*pairs))
    inside = times(box.record(program, "inside", flags=["--trace=soft"]))
    # Dropped packets would flatter the figures.
    results.at_most("gaps in the trace", box.json("trace", "stats")["gaps"], 0)
    callgrind = times(box.run("valgrind", "--tool=callgrind", program))

    results.figure("an empty window", inside["empty"] - native.pop("empty"), "ns")
    for kind, time in native.items():
        results.at_most(f"{kind} in a window, against native", inside[kind] / time, 20, "x")
        results.at_most(f"{kind} in a window, against callgrind", inside[kind] / callgrind[kind],
                        1, "x")
    results.at_most("outside windows, against native (the median kind)",
                    statistics.median(outside[kind] / native[kind] for kind in native), 1.05, "x")
