"""report on ten million events, beside babeltrace2 merely counting as many."""

import re
from collections.abc import Iterable

from measure import Results, Usage, measure
from reading import COMMANDS, forget_index, make_up, read
from support.sandbox import Sandbox, wait_until

EVENTS = 10_000_000
# Pages that a virtual machine has given back to its host can double a run's time.
ROUNDS = 7


def least(usages: Iterable[Usage]) -> Usage:
    return min(usages, key=lambda usage: usage.cpu)


def time_first_report(box: Sandbox) -> Usage:
    forget_index(box)
    return read(box, *COMMANDS["report"])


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
    return least(measure(box, *count) for _ in range(ROUNDS))


def run(box: Sandbox, results: Results) -> None:
    make_up(box, "mixed", EVENTS)
    report = box.json(*COMMANDS["report"])
    assert report["events"] >= EVENTS and report["paired"] == report["messages"] > EVENTS / 4
    firsts = [time_first_report(box) for _ in range(ROUNDS)]
    first = least(firsts)
    later = read(box, *COMMANDS["report"], repeats=5)
    peer = time_babeltrace(box)
    results.figure("report on 10 million events, CPU time", first.cpu, "s")
    results.figure("the same in the worst round", max(usage.cpu for usage in firsts), "s")
    results.figure("babeltrace2 counting as many, CPU time", peer.cpu, "s")
    results.at_most("report / babeltrace2", first.cpu / peer.cpu, 0.5)
    results.figure("the same once the recording has its index", later.cpu / peer.cpu)
