"""Recordings of every released format still open.

tests/data/format-1.ipcprof is of `caller call Slow 20 send Many 1000` (tests/capture/caller.c).
"""

import shutil

from support.sandbox import ROOT


def test_format_1(box):
    shutil.copy(ROOT / "tests/data/format-1.ipcprof", box.path / "recording.ipcprof")
    report = box.json("report")
    assert (report["complete"], report["messages"], report["lost_events"]) == (True, 1002, 0)
    [call] = box.json("explain")["calls"]
    assert (call["name"], call["cause"]) == ("Slow", "handler_blocked")
    assert call["duration_ns"] >= 20_000_000
    assert "sleep_in_handler" in [function["name"] for function in call["functions"]]
