"""A long recording's model lies in files, and stays as an index. No answer may depend on that.

With a budget of a kilobyte, a short recording takes the paths of a long one."""

import json
import math
import re
import shutil

import pytest
from support.sandbox import IS_SANITIZED, ROOT

IN_MEMORY = {"IPCPROF_MEMORY": "8G", "IPCPROF_INDEX": "off"}
IN_FILES = {"IPCPROF_MEMORY": "1K"}


@pytest.fixture(autouse=True)
def own_scratch(box):
    box.env["IPCPROF_SCRATCH"] = str(box.path)


def make_up(box, shape, events=30000):
    box.run(box.program("made_up_traffic"), "recording.ipcprof", shape, events)


def indexes(box):
    return list(box.path.glob("ipcprof-scratch-*/*"))


def said(box, command, env):
    result = box.ipcprof(*command.split(), env=env, status=None)
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize("source", ["mixed", "browser", "sockets", "format 1", "demo"])
def test_every_answer_is_the_same_in_memory_in_files_and_from_the_index(box, source):
    if source == "format 1":
        shutil.copy(ROOT / "tests/data/format-1.ipcprof", box.path / "recording.ipcprof")
    elif source == "demo":
        box.ipcprof("demo")
    else:
        make_up(box, source)
    # A made-up recording's last second is empty.
    end = box.json("report", env=IN_MEMORY)["duration_ns"] % 10**9
    part = f"--range {end * 7 // 10}ns..{end * 8 // 10}ns"
    assert not indexes(box)
    for command in ("report --json", f"report --json {part}", "explain --json --top 9",
                    f"messages {part}", "check --json --budget *:p99<1us", "export -o -",
                    f"export -o - --format=processed {part}"):
        expected = said(box, command, IN_MEMORY)
        assert expected[1]
        assert said(box, command, IN_FILES) == expected, command
        assert len(indexes(box)) == (source != "format 1")  # that one has traces
    for index in indexes(box):
        shutil.rmtree(index)
    assert said(box, command, IN_FILES) == expected


def test_a_range_has_the_ids_and_percentiles_of_its_own_messages(box):
    make_up(box, "mixed")
    start, end = 30 * 10**6, 60 * 10**6
    everything = box.json_lines("messages", env=IN_FILES)
    calls = [message for message in everything if (call := message["call"])
             and call["start_ns"] <= end and call["start_ns"] + call["duration_ns"] >= start]
    chosen = box.json_lines("messages", "--range", "30ms..60ms", env=IN_FILES)
    assert [message for message in chosen if message["call"]] == calls and len(calls) > 500

    for row in box.json("report", "--range", "30ms..60ms", env=IN_FILES)["sync"]:
        times = sorted(call["call"]["duration_ns"] for call in calls if call["name"] == row["name"])
        assert row["count"] == len(times)
        assert row["p50_ns"] == times[math.ceil(len(times) / 2) - 1]


def test_an_index_is_used_until_its_recording_changes_and_goes_with_it(box):
    def written():
        return (indexes(box)[0] / "tables").stat().st_mtime_ns

    make_up(box, "mixed")
    whole = box.json("report", env=IN_FILES)
    first = written()
    assert box.json("report", env=IN_FILES) == whole and written() == first

    with open(box.path / "recording.ipcprof", "r+b") as recording:
        recording.seek(-5000, 2)
        recording.write(b"damage")
    damaged = box.json("report", env=IN_FILES)
    assert damaged["messages"] < whole["messages"]
    assert damaged == box.json("report", env=IN_FILES) == box.json("report", env=IN_MEMORY)

    (box.path / "recording.ipcprof").unlink()
    box.ipcprof("report", status=1)
    assert not indexes(box)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_an_index_that_was_cut_is_made_again(box, share):
    make_up(box, "browser")
    expected = box.json("report", env=IN_FILES)
    tables = indexes(box)[0] / "tables"
    size = tables.stat().st_size
    with open(tables, "r+b") as file:
        file.truncate(int(size * share))
    assert box.json("report", env=IN_FILES) == expected
    assert tables.stat().st_size == size


@pytest.mark.parametrize("obstacle", ["IPCPROF_SCRATCH=/nonexistent", "ulimit -f 100;"])
def test_with_no_room_on_disk_it_says_so_and_goes_on_in_memory(box, obstacle):
    make_up(box, "mixed")
    result = box.run("sh", "-c", f"{obstacle} {box.binary} report --json", env=IN_FILES)
    assert json.loads(result.stdout) == box.json("report", env=IN_MEMORY)
    assert result.stderr.count("\n") == 1 and "set IPCPROF_SCRATCH" in result.stderr
    assert not indexes(box)


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer reserves terabytes of addresses")
def test_with_too_few_addresses_it_blames_memory_and_not_the_disk(box):
    make_up(box, "sends", 2_000_000)
    result = box.run("sh", "-c", f"ulimit -v 150000; {box.binary} report", status=1)
    assert result.stderr.count("\n") == 1 and "out of memory" in result.stderr


def test_a_budget_that_is_no_size_is_refused(box):
    result = box.ipcprof("report", env={"IPCPROF_MEMORY": "plenty"}, status=1)
    assert "IPCPROF_MEMORY takes a size" in result.stderr


def test_a_crowd_is_estimated_only_past_the_allowance_and_says_so(box):
    make_up(box, "crowd", 15000)
    calls = box.json("explain", "--top", "0")["calls"]
    estimates = [call for call in calls if call["estimated"]]
    assert len(calls) == 3000 and len(estimates) > 1000
    assert len({call["id"] for call in calls}) == 3000
    assert calls == sorted(calls, key=lambda call: -call["duration_ns"])
    printed = re.findall(r"^#(\d+) ", box.ipcprof("explain", "--top", "0").stdout, re.M)
    assert printed == [str(call["id"]) for call in calls]
    assert not any(call["estimated"] for call in calls[:100])
    for estimate in estimates[::500]:
        [exact] = box.json("explain", "--call", estimate["id"])["calls"]
        assert not exact["estimated"] and "by estimate" in estimate["verdict"]
        assert estimate["cause"] == exact["cause"] == "queue"
        assert sum(step["duration_ns"] for step in estimate["path"]) == exact["duration_ns"]
        for part, time in exact["parts"].items():
            assert abs(estimate["parts"][part] - time) <= exact["duration_ns"] / 50
