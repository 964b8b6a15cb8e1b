"""report on ten million events, beside babeltrace2 merely counting as many."""

import re

from measure import Results, Usage, measure
from support.sandbox import Sandbox, wait_until

EVENTS = 10_000_000


def best_of(runs: int, box: Sandbox, *command: object) -> Usage:
    return min((measure(box, *command) for _ in range(runs)), key=lambda usage: usage.cpu)


def time_report(box: Sandbox, events: int, repeats: int) -> Usage:
    """Short runs are timed several in a row, as the clock has only hundredths of a second."""
    box.run(box.program("report_traffic"), "traffic.ipcprof", events)
    report = box.json("report", "traffic.ipcprof")
    assert report["events"] >= events and report["paired"] == report["messages"] > events / 4
    usage = best_of(3, box, "sh", "-ec", f"{box.binary} report traffic.ipcprof; " * repeats)
    return Usage(usage.cpu / repeats, usage.wall / repeats, usage.peak_bytes)


def time_babeltrace(box: Sandbox) -> Usage:
    daemon = box.start("lttng-sessiond", "--no-kernel", "--quiet")
    wait_until(lambda: box.run("lttng", "--no-sessiond", "list", status=None).returncode == 0,
               "lttng-sessiond")
    for command in (f"create peer --output {box.path}/peer",
                    "enable-channel -u --blocking-timeout inf --subbuf-size 4M events",
                    "enable-event -u -c events report_peer:message", "start"):
        box.run("lttng", "--no-sessiond", *command.split())
    box.run(box.program("report_peer"), EVENTS, env={"LTTNG_UST_ALLOW_BLOCKING": "1"})
    box.run("lttng", "--no-sessiond", "destroy")
    daemon.terminate()
    daemon.wait(timeout=60)

    count = ("babeltrace2", "peer", "--component=sink.utils.counter", "--params=step=+0")
    assert re.search(rf"\b{EVENTS} Event messages", box.run(*count).stdout)
    return best_of(2, box, *count)


def run(box: Sandbox, results: Results) -> None:
    small = time_report(box, EVENTS // 10, repeats=5)
    large = time_report(box, EVENTS, repeats=1)
    peer = time_babeltrace(box)
    results.figure("report on 10 million events, CPU time", large.cpu, "s")
    results.figure("babeltrace2 counting as many, CPU time", peer.cpu, "s")
    results.at_most("report / babeltrace2", large.cpu / peer.cpu, 1)
    results.at_most("peak memory for each event", large.peak_bytes / EVENTS, 100, "bytes")
    results.at_most("10 million events / 1 million", large.cpu / small.cpu, 12)
