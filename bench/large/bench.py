"""What perf events cost on a large machine, which tests/fakes/many-cpus pretends that this is."""

from intervals import with_interval
from measure import Results
from support.sandbox import Sandbox
from turns import NOTHING, take_turns

ROUNDS = 5
SMALL = "2 CPUs"
LARGE = "128 CPUs"
ALWAYS = ", always sampling"
MACHINES = {
    SMALL: "MANY_CPUS=2 ipcprof record",
    LARGE: "MANY_CPUS=128 ipcprof record",
    "128, inherited": "MANY_CPUS=128 IPCPROF_PERF_EVENTS=cpu ipcprof record",
    SMALL + ALWAYS: "MANY_CPUS=2 ipcprof record --trace=sample",
    LARGE + ALWAYS: "MANY_CPUS=128 ipcprof record --trace=sample",
}


def compare(box: Sandbox, results: Results, what: str, operation: str) -> None:
    program = f"{box.program('bench_scheduling')} {operation}"
    commands = {NOTHING: program} | {
        name: f"env LD_PRELOAD={box.program('libmany-cpus.so')} {recorder} "
              f"-o {index}.ipcprof -- {program}"
        for index, (name, recorder) in enumerate(MACHINES.items())}
    costs = take_turns(box, commands, ROUNDS)
    times = {name: [cost.time * (1 + cost.collector / 100) / 1000 for cost in own]
             for name, own in costs.items()}
    for name, own in times.items():
        watcher = "unwatched" if name == NOTHING else f"on {name}"
        results.figure(*with_interval(f"{what}, {watcher}", own), "us")

    def ratio(mode: str) -> tuple[str, float]:
        pairs = zip(times[LARGE + mode], times[SMALL + mode])
        return with_interval(f"{LARGE} / {SMALL}{mode}", [large / small for large, small in pairs])

    results.at_most(*ratio(""), 1.5)
    results.figure(*ratio(ALWAYS))


def run(box: Sandbox, results: Results) -> None:
    compare(box, results, "pipes between two CPUs", "far-pipes")
    compare(box, results, "pipes on one CPU", "pipes")
    compare(box, results, "making a thread", "threads")
