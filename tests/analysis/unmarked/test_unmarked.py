"""Calls that nobody marked are listed, and the idle waits that look like them are not."""

import json

import pytest

from support.database import assert_totals_are_the_reports
from support.paths import check_path

pytestmark = pytest.mark.usefixtures("either_kernel")

ROUNDS = 3


def record(box, *scene, **options):
    # On a crowded machine, polling may come too late for a wait of some tens of milliseconds.
    box.record(box.program("unmarked_scenes"), *scene, env={"SLOWLY": "1"} if box.launcher else {}, **options)
    calls = box.json("explain", "--top", 0)["calls"]
    for call in calls:
        check_path(call)
        assert (call["kind"], call["process"]) == ("wait", "client")
        assert sum(call["parts"].values()) == call["duration_ns"]
    return calls


@pytest.mark.parametrize("roles", [(), ("parent-serves",)])
@pytest.mark.parametrize("scene", ["socket", "pipes", "greeting", "raw", "shared", "reader_thread"])
def test_each_request_is_a_call_and_no_idle_wait_is(box, scene, roles):
    calls = record(box, scene, *roles)
    assert len(calls) == ROUNDS
    culprit = calls[0]["culprit"]
    assert culprit["process"] == "server" and "work_out_answer" in culprit["stack"]
    assert {call["name"] for call in calls} & {"wait for server in take", "wait for server in ask"}
    assert any("ask" in call["stack"] for call in calls)


def test_a_worker_that_greets_and_never_has_to_wait_is_no_client(box):
    box.record(box.program("unmarked_scenes"), "eager")
    assert "server" not in {call["process"] for call in box.json("explain", "--top", 0)["calls"]}


def test_a_wait_that_times_out_and_tries_again_is_one_call(box):
    """Under load a post may fall between two tries, and then no wait has a waker."""
    calls = next(filter(None, (record(box, "shared_retries") for _ in range(5))), [])
    assert 0 < len(calls) <= ROUNDS
    for call in calls:
        assert call["name"] == "wait for server in wait_with_retries"
        assert call["culprit"]["process"] == "server"
    assert max(call["duration_ns"] for call in calls) > 13_000_000  # one try lasts 12 ms


def test_a_request_that_is_handed_to_a_new_thread_wakes_nobody_and_is_a_call(box):
    calls = [call for call in record(box, "new_helper") if call["tid"] == call["pid"]]
    assert [call["culprit"]["process"] for call in calls] == ["server"] * ROUNDS


def test_a_loop_that_its_own_work_wakes_is_idle_but_a_wait_in_its_task_is_a_call(box):
    calls = record(box, "loop")
    assert len(calls) == ROUNDS and all("run_task" in call["stack"] for call in calls)


def test_a_wait_is_ranked_judged_and_exported_but_is_no_message(box):
    slowest = record(box, "socket")[0]
    report = box.json("report")
    assert sum(row["count"] for row in report["waits"]) == ROUNDS
    assert (report["messages"], report["findings"], box.json_lines("messages")) == (0, [], [])
    assert slowest["name"] in box.ipcprof("report").stdout
    assert box.json("explain", "--call", slowest["id"])["calls"][0]["verdict"] == slowest["verdict"]
    assert slowest["name"] in box.ipcprof("check", "--budget", "*:max<10ms", status=3).stdout
    box.ipcprof("check", "--budget", "wait for server*:max<1min")
    assert json.dumps(slowest["verdict"], ensure_ascii=False) in box.ipcprof("export", "-o", "-").stdout
    assert_totals_are_the_reports(box, framework="wait")


def test_a_send_that_blocks_leads_to_the_reader_that_was_busy(box):
    call = record(box, "full")[0]
    assert call["name"] == "send to server in upload"
    assert "work_out_answer" in call["culprit"]["stack"] and "full socket" in call["verdict"]


def test_a_stopped_server_is_called_stopped(box):
    call = record(box, "stopped")[0]
    assert (call["culprit"]["process"], call["culprit"]["state"]) == ("server", "stopped")
    assert "was stopped" in call["verdict"]


def test_a_request_that_is_never_answered_breaks_a_budget(box):
    (call,) = record(box, "hang", flags=["--duration", "2s" if box.launcher else "700ms"], status=None)
    assert not call["ended"] and "be_server" in call["culprit"]["stack"]
    assert "never ended" in box.ipcprof("check", "--budget", "*:max<100ms", status=3).stdout


@pytest.mark.parametrize("script", [
    "seq 300000 | gzip -9 | gzip -d | sort -r | tail -1",
    "(sleep 0.2; echo a; sleep 0.2; echo b) | cat | while read -r line; do echo $(echo $line); done",
    "yes | (sleep 0.3; head -c 1000000 >/dev/null)",
])
def test_a_pipeline_has_no_call_and_no_finding(box, script):
    box.record("bash", "-c", script)
    assert box.json("explain")["calls"] == box.json("report")["findings"] == []
