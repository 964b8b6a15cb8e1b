"""Loads a profile in Mozilla's profiler-cli, which runs the Firefox Profiler's own loader."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from support.sandbox import BUILD, ROOT, wait_until
from support.tools import missing

TIMEOUT = 200


def find_profiler_cli():
    for build in (BUILD, ROOT / "build"):
        if (program := build / "node/node_modules/.bin/profiler-cli").exists():
            return program
    return missing("profiler-cli is not installed; ./dev test installs it")


class ProfilerCli:
    """A session, for `with ProfilerCli(path) as cli`. It asks only the symbol server given."""

    def __init__(self, source, symbol_server=None):
        self.program = find_profiler_cli()
        self.arguments = [source]
        self.daemons = set()
        self.folder = Path(tempfile.mkdtemp(prefix="pq-"))  # short: it holds a socket
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.folder),
                    "PROFILER_CLI_SESSION_DIR": str(self.folder),
                    "PROFILER_CLI_LOAD_TIMEOUT_MS": str(TIMEOUT * 1000)}
        if symbol_server:
            self.arguments += ["--symbol-server", symbol_server]
        else:
            self.env["PROFILER_CLI_NO_SYMBOLICATE"] = "1"

    def __enter__(self):
        try:
            self.load()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        sessions = [json.loads(path.read_text()) for path in self.folder.glob("*.json")]
        for pid in self.daemons | {session["pid"] for session in sessions}:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        shutil.rmtree(self.folder, ignore_errors=True)

    def load(self):
        """The client gives its daemon half a second to start, which a busy machine exceeds. The
        daemon goes on loading regardless."""
        def is_loaded():
            assert "Failed to load" not in self.log(), self.log()
            return "Profile loaded" in self.log()

        result = self.run("load", *self.arguments)
        if slow := re.search(r"did not become ready.*as pid (\d+)", result.stderr, re.DOTALL):
            self.daemons.add(int(slow[1]))
            wait_until(is_loaded, "profiler-cli's daemon", timeout=TIMEOUT)
        else:
            assert result.returncode == 0, f"profiler-cli load:\n{result.stdout}{result.stderr}"

    def log(self):
        return "".join(path.read_text() for path in self.folder.glob("*.log"))

    def run(self, *words):
        return subprocess.run([self.program, *map(str, words), "--session", "s"], env=self.env,
                              capture_output=True, text=True, timeout=TIMEOUT)

    def text(self, *words):
        result = self.run(*words)
        assert result.returncode == 0, f"profiler-cli {words}:\n{result.stdout}{result.stderr}"
        return result.stdout

    def query(self, *words):
        return json.loads(self.text(*words, "--json"))

    def threads(self):
        return self.query("thread", "list", "--limit", 0, "--sort", "index")["threads"]

    def markers(self, *flags):
        """Every thread's markers as the viewer derives them, each with its "threadHandle"."""
        return self.query("profile", "markers", "--limit", 0, *flags)["markers"]

    def stack(self, marker):
        """The names of a marker's frames, leaf first."""
        stack = self.query("marker", "stack", marker["handle"])["stack"]
        return [frame["name"] for frame in stack["frames"]]

    def function_list(self, thread):
        """Each function of a thread's call tree, with its self and total weight."""
        return self.query("thread", "functions", "--thread", thread["threadHandle"],
                          "--include-idle", "--limit", 0)["functions"]

    def functions(self, thread):
        return {function["name"]: function for function in self.function_list(thread)}

    def collisions(self):
        """The loader drops an IPC marker whose key it has seen, and says so only in its log."""
        return self.log().count("Duplicate IPC marker")


def pairs(markers):
    """The messages that the loader paired, of the C API: id -> (name, sending tid, receiving tid)."""
    payloads = [marker["data"] for marker in markers if marker.get("data")]
    return {data["messageSeqno"]: (data["messageType"], data["sendTid"], data["recvTid"])
            for data in payloads if "sendTid" in data and "recvTid" in data}


def expected_pairs(messages):
    """The same from the lines of `ipcprof messages --json`."""
    return {message["id"]: (message["name"], message["sender"]["tid"], message["receiver"]["tid"])
            for message in messages if message["sender"] and message["receiver"]}
