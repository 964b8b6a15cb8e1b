"""`trace stats` beside perf's decode with no output, on traces of real programs.

Valgrind lists the instructions of each program, which are encoded with perf's default settings. As
listing is slow, a run is repeated in its trace until there is enough of it, and the traces are kept
in the build folder for as long as they fit this machine's binaries.
"""

import hashlib
import random
import shutil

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


def best_of_three(box: Sandbox, *command: object) -> Usage:
    return min((measure(box, *command) for _ in range(3)), key=lambda usage: usage.cpu)


def run(box: Sandbox, results: Results) -> None:
    assert shutil.which("perf") and shutil.which("valgrind"), "./dev bench installs these"
    write_words(box)
    size = instructions = peak = import_peak = 0
    ours = perf = importing = 0.0
    for name, command, flags in WORKLOADS:
        size += make_trace(box, command, flags)
        imported = measure(box, box.binary, "import", "perf.data")
        importing += imported.cpu
        import_peak = max(import_peak, imported.peak_bytes)
        instructions += box.json("trace", "stats")["instructions"]

        mine = best_of_three(box, box.binary, "trace", "stats")
        peer = best_of_three(box, "perf", "script", "-i", "perf.data", "--itrace=e")
        results.figure(f"{name}: CPU time against perf's", mine.cpu / peer.cpu, "x")
        ours += mine.cpu
        perf += peer.cpu
        peak = max(peak, mine.peak_bytes)

    results.at_least("trace", size / 1e6, 20, "MB")
    results.figure("instructions", instructions / 1e6, "million")
    results.figure("perf script --itrace=e", size / 1e6 / perf, "MB/s")
    results.figure("import", size / 1e6 / importing, "MB/s")
    results.figure("import, peak memory", import_peak / 2**20, "MiB")
    results.figure("trace stats", size / 1e6 / ours, "MB/s")
    results.figure("trace stats, peak memory", peak / 2**20, "MiB")
    results.at_most("trace stats, CPU time against perf's", ours / perf, 0.25, "x")
