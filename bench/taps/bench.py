"""What the taps cost: a D-Bus round trip beside dbus-monitor and strace, and I/O that no tap wants.

Each way of watching has a bus, a service and a client of its own, all on one CPU with the
watcher, and they take turns at short batches. The median of those leaves out the collector, which
works in bursts, so its CPU time over an unbroken run is added. The interval is over fresh sets of
processes, whose memory layouts differ."""

import os
import shlex
import statistics
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from operator import truediv
from pathlib import Path
from random import Random

from measure import Results
from support.sandbox import Sandbox

SETS = 10
T_95 = 2.262  # Student's t for SETS - 1 degrees of freedom
BATCH = 25  # calls
BATCHES = 160
UNBROKEN_BATCHES = 600  # about a second, in which the collector writes once
TARGET = "ipcprof"
WATCHERS = {
    "nothing": "dbus-run-session -- {}",
    TARGET: "dbus-run-session -- ipcprof record --trace=off -- {}",
    "ipcprof, with the daemon": "ipcprof record -o all.ipcprof --trace=off -- dbus-run-session {}",
    "dbus-monitor": "dbus-run-session -- sh -c 'dbus-monitor >/dev/null & exec {}'",
    "strace": "dbus-run-session -- strace -f -o /dev/null {}",
}


@dataclass
class Cost:
    round_trip: float  # nanoseconds
    waited: float  # percent added to the median round trip
    collector: float  # its CPU time, in percent of the other processes'

    @property
    def total(self) -> float:
        return self.waited + self.collector * (1 + self.waited / 100)


def start(box: Sandbox, watcher: str) -> subprocess.Popen[str]:
    command = shlex.split(watcher.format(box.program("bench_round_trips")))
    return box.start("taskset", "-c", max(os.sched_getaffinity(0)), *command,
                     stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)


def batches(process: subprocess.Popen[str], count: int) -> list[float]:
    assert process.stdin and process.stdout
    print("\n" * count, end="", file=process.stdin, flush=True)
    return [float(process.stdout.readline()) for _ in range(count)]


def cpu_times(session: int) -> tuple[int, int]:
    """Nanoseconds so far of the session's collector, and of its other processes."""
    times = {True: 0, False: 0}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(process.name)) == session:
                times[(process / "comm").read_text() == "ipcprof\n"] += sum(
                    int(path.read_text().split()[0]) for path in process.glob("task/*/schedstat"))
    return times[True], times[False]


def collector_share(process: subprocess.Popen[str]) -> float:
    before = cpu_times(process.pid)
    batches(process, UNBROKEN_BATCHES)
    after = cpu_times(process.pid)
    return 100 * (after[0] - before[0]) / (after[1] - before[1])


def measure_set(box: Sandbox, random: Random) -> dict[str, Cost]:
    running = {name: start(box, watcher) for name, watcher in WATCHERS.items()}
    times: dict[str, list[float]] = {name: [] for name in running}
    for _ in range(BATCHES):
        for name in random.sample(list(running), len(running)):
            times[name] += batches(running[name], 1)
    costs = {}
    for name, process in running.items():
        # Each batch is compared within its round, as the machine's speed drifts.
        ratio = statistics.median(map(truediv, times[name], times["nothing"]))
        costs[name] = Cost(statistics.median(times[name]), 100 * (ratio - 1),
                           collector_share(process) if name.startswith(TARGET) else 0)
        process.communicate(timeout=60)
    calls = next(row for row in box.json("report")["sync"] if row["name"] == "bench.Echo.Ping")
    assert calls["count"] == BATCH * (BATCHES + UNBROKEN_BATCHES)
    return costs


def with_interval(what: str, values: list[float]) -> tuple[str, float]:
    margin = T_95 * statistics.stdev(values) / SETS**0.5
    return f"{what} (95%: ±{margin:.2g})", statistics.mean(values)


def run(box: Sandbox, results: Results) -> None:
    output = box.record(box.program("bench_untapped_io"), flags=["--trace=off"]).stdout
    for line in output.splitlines():
        name, added = line.split("\t")
        results.at_most(f"added to an untapped {name}", float(added), 5, "ns")

    random = Random(1)
    sets = [measure_set(box, random) for _ in range(SETS)]
    results.figure("D-Bus round trip, unwatched",
                   statistics.mean(costs["nothing"].round_trip for costs in sets) / 1000, "us")
    for name in list(WATCHERS)[1:]:
        own = [costs[name] for costs in sets]
        total = with_interval(f"slower under {name}", [cost.total for cost in own])
        if name == TARGET:
            results.at_most(*total, 3, "%")
            results.figure(*with_interval("  in the programs", [cost.waited for cost in own]), "%")
            results.figure(*with_interval("  in the collector", [cost.collector for cost in own]),
                           "%")
        else:
            results.figure(*total, "%")
