"""`trace stats` beside perf's decode with no output, on traces of real programs.

Valgrind lists the instructions of each program, which are encoded with perf's default settings. A
run is repeated in its trace until there is enough of it, as listing is slow.
"""

import os
import random
import shutil

from measure import Results, Usage, measure
from support.sandbox import Sandbox

PERF_DEFAULTS = ["--psb", "16384", "--mtc", "3", "--interrupts", "200000"]

# A name, a command, and further flags for the encoder.
WORKLOADS = [
    ("gzip", ["gzip", "-kf", "words"], ["--repeat", "20"]),
    ("sort", ["sort", "--parallel=1", "-k2", "words"], ["--repeat", "10"]),
    ("sed", ["sed", "-En", "1,150s/([a-m]+) ([n-z]*).*[0-9]$/\\2 \\1/p", "words"],
     ["--repeat", "10"]),
    ("python", ["/usr/bin/python3", "-IS", "-c", "sorted(str(n * n) for n in range(500))"],
     ["--repeat", "3"]),
    ("objdump, with CYC", ["objdump", "-d", "--stop-address=0x2c00", "/bin/true"],
     ["--repeat", "3", "--cyc"]),
]


def write_words(box: Sandbox) -> None:
    pick = random.Random(1)
    words = ["".join(pick.choices("etaoinshrdlucmfwy", k=pick.randint(2, 9))) for _ in range(400)]
    lines = [f"{' '.join(pick.choices(words, k=5))} {pick.randrange(999)}\n" for _ in range(1500)]
    (box.path / "words").write_text("".join(lines))


def make_trace(box: Sandbox, command: list[str], flags: list[str]) -> int:
    """Leaves perf.data, and returns its size."""
    box.run(box.program("ptsim"), "--lackey", *PERF_DEFAULTS, *flags, "--perf", "perf.data",
            "--", *command, timeout=900)
    return os.path.getsize(box.path / "perf.data")


def best_of_three(box: Sandbox, *command: object) -> Usage:
    return min((measure(box, *command) for _ in range(3)), key=lambda usage: usage.cpu)


def run(box: Sandbox, results: Results) -> None:
    assert shutil.which("perf") and shutil.which("valgrind"), "./dev bench installs these"
    write_words(box)
    size = instructions = peak = 0
    ours = perf = importing = libipt = 0.0
    for name, command, flags in WORKLOADS:
        size += make_trace(box, command, flags)
        importing += measure(box, box.binary, "import", "perf.data").cpu
        stats = box.json("trace", "stats")
        assert stats["gaps"] == 0, f"{name} was not decoded whole"
        instructions += stats["instructions"]

        mine = best_of_three(box, box.binary, "trace", "stats")
        peer = best_of_three(box, "perf", "script", "-i", "perf.data", "--itrace=e")
        libipt += measure(box, box.binary, "trace", "stats", "--decoder=libipt").cpu
        results.figure(f"{name}: CPU time against perf's", mine.cpu / peer.cpu, "x")
        ours += mine.cpu
        perf += peer.cpu
        peak = max(peak, mine.peak_bytes)

    results.at_least("trace", size / 1e6, 20, "MB")
    results.figure("instructions", instructions / 1e6, "million")
    results.figure("perf script --itrace=e", size / 1e6 / perf, "MB/s")
    results.figure("trace stats --decoder=libipt", size / 1e6 / libipt, "MB/s")
    results.figure("import", size / 1e6 / importing, "MB/s")
    results.figure("trace stats", size / 1e6 / ours, "MB/s")
    results.figure("trace stats, peak memory", peak / 2**20, "MiB")
    results.at_most("trace stats, CPU time against perf's", ours / perf, 0.25, "x")
