"""What the taps cost: a D-Bus round trip beside dbus-monitor and strace, and I/O that no tap wants.

Each way of watching has a bus, a service and a client of its own, all on one CPU with the
watcher, and they take turns at short batches. The interval is over fresh sets of processes,
whose memory layouts differ."""

import os
import shlex
import statistics
import subprocess
from operator import truediv
from random import Random

from measure import Results
from support.sandbox import Sandbox

SETS = 10
T_95 = 2.262  # Student's t for SETS - 1 degrees of freedom
BATCHES = 160
TARGET = "ipcprof"
WATCHERS = {
    "nothing": "dbus-run-session -- {}",
    TARGET: "dbus-run-session -- ipcprof record --trace=off -- {}",
    "ipcprof, with the daemon": "ipcprof record -o all.ipcprof --trace=off -- dbus-run-session {}",
    "dbus-monitor": "dbus-run-session -- sh -c 'dbus-monitor >/dev/null & exec {}'",
    "strace": "dbus-run-session -- strace -f -o /dev/null {}",
}


def start(box: Sandbox, watcher: str) -> subprocess.Popen[str]:
    command = shlex.split(watcher.format(box.program("bench_round_trips")))
    return box.start("taskset", "-c", max(os.sched_getaffinity(0)), *command,
                     stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)


def batch(process: subprocess.Popen[str]) -> float:
    assert process.stdin and process.stdout
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def measure_set(box: Sandbox, random: Random) -> dict[str, list[float]]:
    """The time of a round trip under each watcher, in each round."""
    running = {name: start(box, watcher) for name, watcher in WATCHERS.items()}
    times: dict[str, list[float]] = {name: [] for name in running}
    for _ in range(BATCHES):
        for name in random.sample(list(running), len(running)):
            times[name].append(batch(running[name]))
    for process in running.values():
        process.communicate(timeout=60)
    calls = next(row for row in box.json("report")["sync"] if row["name"] == "bench.Echo.Ping")
    assert calls["count"] == 25 * BATCHES
    return times


def slowdown(times: dict[str, list[float]], name: str) -> float:
    """In percent. Each batch is compared within its round, as the machine's speed drifts."""
    return 100 * (statistics.median(map(truediv, times[name], times["nothing"])) - 1)


def run(box: Sandbox, results: Results) -> None:
    for line in box.record(box.program("bench_untapped_io"),
                           flags=["--trace=off"]).stdout.splitlines():
        name, added = line.split("\t")
        results.at_most(f"added to an untapped {name}", float(added), 5, "ns")

    random = Random(1)
    sets = [measure_set(box, random) for _ in range(SETS)]
    results.figure("D-Bus round trip, unwatched",
                   statistics.mean(statistics.median(times["nothing"]) for times in sets) / 1000,
                       "us")
    for name in list(WATCHERS)[1:]:
        slowdowns = [slowdown(times, name) for times in sets]
        margin = T_95 * statistics.stdev(slowdowns) / SETS**0.5
        what = f"slower under {name} (95%: ±{margin:.2g})"
        if name == TARGET:
            results.at_most(what, statistics.mean(slowdowns), 3, "%")
        else:
            results.figure(what, statistics.mean(slowdowns), "%")
