"""`trace stats` beside perf's decode with no output, on traces of real programs.

Valgrind lists the instructions of each program, which are encoded with perf's default settings. As
listing is slow, most runs are repeated in their trace until there is enough of it, and the traces
are kept in the build folder for as long as they fit this machine's binaries.
"""

import hashlib
import os
import random
import shlex
import shutil
import subprocess
import time

from measure import Results, Usage, measure
from support.sandbox import BUILD, Sandbox

PERF_DEFAULTS = ["--psb", "16384", "--mtc", "3", "--interrupts", "200000"]

# A name, a command, and further flags for the encoder.
WORKLOADS = [
    ("gzip", ["gzip", "-kf", "words"], ["--repeat", "30"]),
    ("sort", ["sort", "--parallel=1", "-k2", "words"], ["--repeat", "30"]),
    ("sed", ["sed", "-En", "1,50s/([a-m]+) ([n-z]*).*[0-9]$/\\2 \\1/p", "words"],
     ["--repeat", "24"]),
    ("python", ["/usr/bin/python3", "-IS", "-c", "sorted(str(n * n) for n in range(500))"],
     ["--repeat", "4"]),
    ("perl, with CYC", ["perl", "-ne", "$n{$_}++ for split; last if $. > 100", "words"],
     ["--repeat", "12", "--cyc"]),
]
UNREPEATED = ["/usr/bin/python3", "-IS", "-c",
              "import json; json.loads(json.dumps(sorted(open('words').read().split())))"]
LONG = ["sort", "--parallel=1", "-k2", "words"], ["--repeat", "200"]
ROUNDS = 5


def write_words(box: Sandbox) -> None:
    pick = random.Random(1)
    words = ["".join(pick.choices("etaoinshrdlucmfwy", k=pick.randint(2, 9))) for _ in range(400)]
    lines = [f"{' '.join(pick.choices(words, k=5))} {pick.randrange(999)}\n" for _ in range(700)]
    (box.path / "words").write_text("".join(lines))


def decodes_whole(box: Sandbox) -> bool:
    box.ipcprof("import", "perf.data")
    return box.json("trace", "stats")["gaps"] == 0


def make_trace(box: Sandbox, command: list[str], flags: list[str]) -> int:
    """Leaves perf.data, and returns its size."""
    arguments = ["--lackey", *PERF_DEFAULTS, *flags, "--perf", "perf.data", "--", *command]
    key = hashlib.sha256(repr(arguments).encode() + (box.path / "words").read_bytes())
    kept = BUILD / "bench-traces" / key.hexdigest()[:16]
    trace = box.path / "perf.data"

    trace.unlink(missing_ok=True)
    if kept.exists():
        box.run("touch", trace)  # perf reads only its user's files
        shutil.copyfile(kept, trace)
    if not kept.exists() or not decodes_whole(box):
        box.run(box.program("ptsim"), *arguments, timeout=900)
        assert decodes_whole(box), f"{command[0]} was not decoded whole"
        kept.parent.mkdir(exist_ok=True)
        shutil.copyfile(trace, kept.with_suffix(".new")).replace(kept)
    return trace.stat().st_size


def time_exactly(box: Sandbox, *command: object) -> Usage:
    """time(1) cuts each time to hundredths of a second, which would flatter a run of a few."""
    start = time.monotonic()
    process = box.start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    box.started.remove(process)
    assert process.returncode == 0, f"{command} failed"
    return Usage(used.ru_utime + used.ru_stime, time.monotonic() - start, 0)


def best_in_turns(box: Sandbox, *commands: list[object]) -> list[Usage]:
    rounds = [[time_exactly(box, *command) for command in commands] for _ in range(ROUNDS)]
    return [Usage(min(run.cpu for run in runs), min(run.wall for run in runs), 0)
            for runs in zip(*rounds)]


def beside_perf(box: Sandbox) -> list[Usage]:
    return best_in_turns(box, [box.binary, "trace", "stats"],
                         ["perf", "script", "-i", "perf.data", "--itrace=e"])


def run_repeated(box: Sandbox, results: Results) -> None:
    size = instructions = peak = import_peak = 0
    ours = perf = importing = 0.0
    for name, command, flags in WORKLOADS:
        size += make_trace(box, command, flags)
        imported = measure(box, box.binary, "import", "perf.data")
        importing += imported.cpu
        import_peak = max(import_peak, imported.peak_bytes)
        instructions += box.json("trace", "stats")["instructions"]
        peak = max(peak, measure(box, box.binary, "trace", "stats").peak_bytes)

        mine, peer = beside_perf(box)
        results.figure(f"{name}: CPU time against perf's", mine.cpu / peer.cpu, "x")
        ours += mine.cpu
        perf += peer.cpu

    results.at_least("trace", size / 1e6, 20, "MB")
    results.figure("instructions", instructions / 1e6, "million")
    results.figure("perf script --itrace=e", size / 1e6 / perf, "MB/s")
    results.figure("import", size / 1e6 / importing, "MB/s")
    results.figure("import, peak memory", import_peak / 2**20, "MiB")
    results.figure("trace stats", size / 1e6 / ours, "MB/s")
    results.figure("trace stats, peak memory", peak / 2**20, "MiB")
    results.at_most("trace stats, CPU time against perf's", ours / perf, 0.125, "x")


def run_unrepeated(box: Sandbox, results: Results) -> None:
    results.figure("one run of python, not repeated", make_trace(box, UNREPEATED, []) / 1e6, "MB")
    mine, peer = beside_perf(box)
    results.figure("  CPU time against perf's", mine.cpu / peer.cpu, "x")


def run_long(box: Sandbox, results: Results) -> None:
    cpus = os.sched_getaffinity(0)
    stats = [box.binary, "trace", "stats", "--json"]
    on_one = ["taskset", "-c", min(cpus), *stats]

    results.figure("one long stream", make_trace(box, *LONG) / 1e6, "MB")
    assert box.run(*stats).stdout == box.run(*on_one).stdout, "the cores change the result"
    apart = " ".join(f"taskset -c {cpu} {shlex.join(map(str, stats))} &" for cpu in cpus)
    one, every, many = best_in_turns(box, on_one, stats, ["sh", "-c", f"{apart} wait"])
    results.at_least(f"  on {len(cpus)} CPUs, times as fast as on one", one.wall / every.wall,
                     0.75 * min(len(cpus), 4), "x")
    # CPUs that share a core, or the memory's bandwidth, slow each other down.
    results.figure("  a separate run on each CPU, for comparison",
                   len(cpus) * one.wall / many.wall, "x")


def run(box: Sandbox, results: Results) -> None:
    assert shutil.which("perf") and shutil.which("valgrind"), "./dev bench installs these"
    write_words(box)
    run_repeated(box, results)
    run_unrepeated(box, results)
    run_long(box, results)
