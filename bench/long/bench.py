"""The memory that long recordings take, and the time of a short range. It needs 30 GB of disk."""

from measure import Results, Usage
from reading import COMMANDS, forget_index, make_up, read
from support.sandbox import Sandbox

EVENTS = 50_000_000
GIB = 1 << 30
SHORT = ("--range", "60s..60020ms")


def read_with_each_command(box: Sandbox, results: Results) -> None:
    """Each reads the recording for the first time, and a short range with its index and without."""
    for name, command in COMMANDS.items():
        forget_index(box)
        whole = read(box, *command)
        part = read(box, *command, *SHORT, repeats=5)
        results.at_most(f"mixed: {name}, peak memory", whole.peak_bytes / 1e6, 500, "MB")
        results.at_most(f"mixed: {name} of 20 ms / the whole's {whole.cpu:.1f} CPU-s",
                        part.cpu / whole.cpu, 0.1)
        fresh = read(box, *command, *SHORT, afresh=True)
        results.at_most(f"mixed: {name}, the same with no index", fresh.cpu / whole.cpu, 0.1)


def read_shape(box: Sandbox, results: Results, shape: str) -> None:
    """All commands build the same model, so after report the others use its index."""
    make_up(box, shape, EVENTS)
    first = read(box, *COMMANDS["report"])
    others = max(read(box, *COMMANDS[name]).peak_bytes for name in ("explain", "diff", "export"))
    part = read(box, *COMMANDS["report"], *SHORT, repeats=5)
    index = sum(file.stat().st_size for file in box.path.glob(".cache/ipcprof/scratch/*/*"))
    results.at_most(f"{shape}: report, peak memory", first.peak_bytes / 1e6, 500, "MB")
    results.at_most(f"{shape}: explain, diff or export, peak memory", others / 1e6, 500, "MB")
    results.at_most(f"{shape}: report of 20 ms / the whole's {first.cpu:.1f} CPU-s",
                    part.cpu / first.cpu, 0.1)
    fresh = read(box, *COMMANDS["report"], *SHORT, afresh=True)
    results.at_most(f"{shape}: the same with no index", fresh.cpu / first.cpu, 0.1)
    results.figure(f"{shape}: the index", index / EVENTS, "B/event")


def read_mixed(box: Sandbox, results: Results) -> None:
    make_up(box, "mixed", EVENTS)
    read_with_each_command(box, results)

    # These events are stored alike in both formats.
    with open(box.path / COMMANDS["report"][1], "r+b") as recording:
        recording.seek(8)
        recording.write((1).to_bytes(4, "little"))
        events_in_gib = EVENTS * GIB // recording.seek(0, 2)
    results.at_most("mixed, as format 1: report, peak memory",
                    read(box, *COMMANDS["report"]).peak_bytes / 1e6, 500, "MB")

    assert make_up(box, "mixed", events_in_gib * 101 // 100).stat().st_size >= GIB
    usage = read(box, *COMMANDS["report"])
    results.at_most("a recording of 1 GiB: report, peak memory", usage.peak_bytes / 1e6, 4000, "MB")
    results.figure("a recording of 1 GiB: report, CPU time", usage.cpu, "s")


def run(box: Sandbox, results: Results) -> None:
    read_mixed(box, results)
    for shape in ("sends", "scattered", "sockets", "browser"):
        read_shape(box, results, shape)
