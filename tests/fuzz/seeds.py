"""The first inputs of each target, made by the tools and the helpers of the other tests. One build
always gives the same bytes."""

import gzip
import json
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from random import Random

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / folder)
             for folder in ("", "frameworks", "viewer-export", "ipdl-hooks/import", "lib/pt",
                            "frameworks/mojo")]

import made_traces  # noqa: E402
import perf_files  # noqa: E402
import symbol_seeds  # noqa: E402
import trace_seeds  # noqa: E402
from conversations import PROTOCOLS  # noqa: E402
from scripted import BLOCKED, EVENTS, PREEMPTED, RUNNING, Script  # noqa: E402
from support.sandbox import BUILD  # noqa: E402
from test_gecko_import import slow_call  # noqa: E402
from test_mojom import SOURCE as MOJOM  # noqa: E402

MOCK_LIBXUL = BUILD / "programs/mock-gecko/libxul.so"
HOSTILE = '"\\\x1b[2J\x9b\udcff'


class Tools:
    """As much of a Sandbox as Script needs, with paths that last."""

    def __init__(self, path):
        self.path = Path(path)

    def program(self, name):
        return BUILD / "programs" / name

    def run(self, *command, **options):
        return subprocess.run(command, cwd=self.path, check=True, capture_output=True, timeout=120,
                              **options).stdout

    def imported(self, content):
        (self.path / "input").write_bytes(content)
        return self.run(BUILD / "bin/ipcprof", "import", "input", "-o", "-")


def scripted(tools):
    script = Script()
    ui, gpu, net = (script.process(pid, name + HOSTILE, end=end)
                    for pid, name, end in [(1, "ui", None), (2, "gpu", None), (3, "net", 45)])
    script.message(ui, gpu, (1, 1), "Update" + HOSTILE, 1, 2, length=4)
    script.call(ui, gpu, (1, 2), "Flush" + HOSTILE, 3, 6, 30, 31)
    script.call(gpu, net, (2, 1), "Fetch", 8, 9, 20, 21)
    script.on_the_wire(ui, net, "PContent::Msg_Tell", 32, 33)
    for time, kind in enumerate(["span_begin", "mark", "counter", "span_end", "lost"], 34):
        script.event(kind, ui, time, (0, 5), kind + HOSTILE, until=time + 1)
    script.event("call_begin", ui, 40, (1, 3), "Stuck")
    script.event("call_begin", gpu, 41, (3, 1), "Back")
    for time, state in [(6, RUNNING), (10, BLOCKED), (22, PREEMPTED), (24, RUNNING)]:
        script.switch(gpu, time, state)
    for time in (7, 25, 26):
        script.sample(gpu, time, "main draw" + HOSTILE)
    script.sample(gpu, 11, "main wait", BLOCKED, 7)
    script.gap(42, 43, "paused" + HOSTILE)
    script.write(tools, 2000)
    return (tools.path / "recording.ipcprof").read_bytes()


def traces(tools):
    """The mappings and the packets of a few short runs."""
    for scene in ("scene_tail_call", "scene_longjmp", "scene_retpoline"):
        tools.run(tools.program("ptsim"), "--function", scene, "--psb", "128", "--mtc", "3",
                  "--cyc",
                  "--interrupts", "40", "--perf", "perf.data", "--", tools.program("trace_scenes"),
                  env={})
        mappings, packets = perf_files.split((tools.path / "perf.data").read_bytes())
        yield [mapping for mapping in mappings if "trace_scenes" in mapping[3]], packets[:1500]


def perf_data(mappings, packets, per_cpu=False, **form):
    records = [perf_files.comm(7, "scenes"), *(perf_files.mmap(7, *each) for each in mappings),
               perf_files.switch(7, 1, 0), perf_files.auxtrace(packets, 7, 0 if per_cpu else -1),
               perf_files.truncation(7, len(packets))]
    return perf_files.perf_data(records, per_cpu, **form)


def turns(conversation, flip):
    return b"".join(struct.pack("<BH", (sender ^ flip) + 2 * (index % 9), len(data)) + data
                    for index, (sender, data, *_) in enumerate(conversation))


def conversations(protocol):
    class Brief(Random):
        def choice(self, options):
            return super().choice(options[:4])

    return [turns(PROTOCOLS[protocol](Brief(seed)), seed % 2) for seed in range(4)]


def bus_conversation(flip):
    """A client joins a bus, asks for a name, and calls another that the bus answers for."""
    def message(kind, serial, fields, body=b""):
        array = b""
        for code, value in fields.items():
            array += bytes(-len(array) % 8) + (
                struct.pack("<BBcxI", code, 1, b"u", value) if isinstance(value, int)
                else struct.pack("<BBcxI", code, 1, b"s", len(value)) + value + b"\0")
        return struct.pack("<cBBBIII", b"l", kind, 0, 1, len(body), serial, len(array)) + \
            array + bytes(-len(array) % 8) + body

    bus = b"org.freedesktop.DBus"
    return turns([(0, b"\0AUTH\r\nBEGIN\r\n" + message(1, 1, {3: b"Hello", 6: bus})),
                  (1, b"OK 0\r\n" + message(2, 1, {5: 1, 6: b":1.1", 7: bus})),
                  (0, message(1, 2, {3: b"RequestName", 6: bus}, b"\3\0\0\0a.b\0") +
                   message(1, 3, {3: b"M", 6: b"c.d"})),
                  (1, message(3, 2, {4: b"a.Bad", 5: 3, 7: bus}))], flip)


def ipdl_conversation(narrow):
    """See ipdl-hooks/common/layout.h."""
    def message(kind, flags, seqno, payload, footer=b""):
        size, hello = len(payload + footer), kind == 0xffff
        header = (struct.pack("<IiIIIiiI", size, -2**31 * hello, kind, flags, 0, -1, seqno,
                              len(footer))
                  if narrow else
                  struct.pack("<IIIIqqqII", size, kind, flags, len(footer), -2**63 * hello, -1,
                              seqno, 0, 0))
        return header + payload + footer

    hello = message(0xffff, 1, 0, struct.pack("<i", 7))
    footer = struct.pack("<8Q", 0, 1, 2, 3, 4, 0, 1, 0)
    return turns([(0, hello), (1, hello), (0, message(0x10001, 0x20, -1, b"ask.", footer)),
                  (1, message(0x10002, 0x60, -1, b"", footer) + message(0xfff0, 1, 0, bytes(16)))],
                 0)


def link_rows(framework):
    """See struct row in link.c: a call with a call inside it, then async messages."""
    def row(kind, thread, key, private=0, aux=(0, 0, 0)):
        return bytes([EVENTS.get(kind, kind), thread, 20, key, 0, private, *aux, 1 + key % 3])

    def call(caller, receiver, key, inside=b""):
        if framework not in ("ipdl", *PROTOCOLS):
            return (row("call_begin", caller, key) + row("handle_begin", receiver, key) + inside +
                    row("reply", receiver, key) + row("handle_end", receiver, key) +
                    row("call_end", caller, key))
        if framework == "ipdl":
            ask, answer = (1, key, 0x21), (2, key, 0x62)
            return (row("call_begin", caller, key, 0, ask) +
                    row("transfer_begin", caller, key, 5, ask) +
                    row("arrive", receiver, key, 5, ask) +
                    row("handle_begin", receiver, key, 0, ask) +
                    inside + row("reply", receiver, key, 0, answer) +
                    row("handle_end", receiver, key, 0, ask) + row("call_end", caller, key, 0, ask))
        ticket, answer = (key % 8, 0, 0), (0, 0, key)
        return (row("call_begin", caller, key) + row("send", caller, key, 0, ticket) +
                row("arrive", receiver, key, 0, ticket) + row("handle_begin", receiver, key) +
                inside +
                row("send", receiver, key + 32, 1, answer) + row("handle_end", receiver, key) +
                row("arrive", caller, key + 32, 1, answer) + row("call_end", caller, key))

    sample, switch = 22, 23
    observed = row(switch, 1, 1) + row(sample, 1, 1) + row(switch, 1, 2) + row(sample, 1, 2)
    queued = b"".join(row("send", 2, key) + row("arrive", 1, key) for key in (3, 4, 5))
    return [b"\0" + call(0, 1, 1, observed + call(1, 2, 18)) + queued,
            b"\2" + row("call_begin", 0, 6) + row("call_begin", 1, 23) + call(2, 0, 1)]


def ring_steps():
    """See ring.c: a name, a full block of events, extended ones, and reads."""
    name = struct.pack("<BHI", 3, 2, 4) + struct.pack("<BHI", 3, 3, 0x61626364)
    append = [struct.pack("<BBIBBI", 0, copies, 5, 1, 2, tag)
              for copies, tag in [(255, 0x101), (255, 0x102), (1, 0x194), (0, 0), (3, 0x183)]]
    return [name + b"".join(append) + struct.pack("<BHIB", 1, 1000, 9, last) for last in (0, 1)]


def symbol_requests(tools):
    note = tools.run("readelf", "-n", MOCK_LIBXUL).decode()
    build_id = bytes.fromhex(note.split("Build ID: ")[1].split()[0])
    guid = (build_id[3::-1] + build_id[5:3:-1] + build_id[7:5:-1] + build_id[8:16]).hex() + "0"
    library = {"debugName": "libxul.so", "debugId": guid}
    return [json.dumps(request).encode() for request in (
        {"jobs": [{"memoryMap": [["libxul.so", guid]], "stacks": [[[0, 4400], [-1, 5]]]}]},
        library | {"moduleOffset": "0x1130", "file": "mock_libxul.S"},
        library | {"startAddress": "0x1130", "size": "0x20", "continueUntilFunctionEnd": True})]


def wait_rows():
    """For each type of object, a thread that sleeps on it, is looked at, and is woken by another."""
    def rows(kind):
        switch, write, wait, wake, blocked, delay, peer, holder = 0, 2, 3, 4, 5, 8, 11, 12
        return [(switch, 0, 8, 0, 1, 0, 1, 0), (peer, 0, 0, 0, 1, 0, 1, 1),
                (wait, 0, 0, 23, kind, 0, 1, 1), (switch, 0, 8, 0, 2, 0, 1, 0),
                (delay, 0, 20, 0, 0, 0, 1, 0), (blocked, 0, 0, 0, kind, 0, 1, 0),
                (holder, 1, 0, 0, kind, 1, 1, 0), (switch, 1, 20, 0, 1, 0, 2, 0),
                (write if kind < 4 else wake, 1, 20, 12, kind, 0, 1, 1),
                (switch, 0, 14, 0, 1, 0, 1, 0), (delay, 0, 12, 0, 0, 0, 2, 9)]
    return [bytes([2]) + b"".join(map(bytes, rows(kind))) for kind in range(1, 17)]


def sent_frames():
    """See ipdl-hooks/common/call_frames.h. Text lies at its own offset in the mock's file."""
    text = MOCK_LIBXUL.read_bytes().index(b"nsTimerImpl::Fire")
    sent = struct.pack("<QQIIII8sQIIII", 2, 64, text, 0, 1, 8, b"detail", 0, text, 0, 4, 0)
    sent += b'0 f() ["http://a/b.js":1:2]\n'
    return struct.pack("<BBH", 254, 0, len(sent)) + sent


def all_seeds(tools):
    frameworks, wire_frameworks = (
        line.split(";") for line in (BUILD / "generated/frameworks.txt").read_text().split())
    runs = list(traces(tools))
    perf = [perf_data(*runs[0]), perf_data(*runs[1], per_cpu=True),
            perf_data(*runs[2], pipe=True), perf_data(*runs[0], per_cpu=True, snapshot=True)]
    profile = slow_call(handler_ms=3)
    profile.span("Paint", 1001, 1002)
    profile = json.dumps(profile.root, separators=(",", ":")).encode()
    recordings = [scripted(tools), *map(tools.imported, (profile, perf[0], perf[1]))]
    recordings[1] = symbol_seeds.with_late_symbols(recordings[1])
    # Branches of every kind, each followed by a conditional one.
    code = b"\x74\x02\xff\xd0\x75\x05\xe8\x03\0\0\0\x74\xf3\xc3\x0f\x05" * 16
    return {
        "file": recordings, "recording": recordings, "delivery": recordings, "perf_data": perf,
        # Columns of each type, whose varints have one length or several.
        "packed": [b"\0" + b"".join(made_traces.field(number, values * 24) for number in (3, 4, 9, 13))
                   for values in (b"\1\2\3\4", b"\1\x82\3\x84\5", b"\x81\x82\3" + b"\xff" * 9 + b"\1")],
        "gecko_profile": [profile, gzip.compress(profile, mtime=0)],
        "mojo_trace": [made_traces.call(),
                       made_traces.field(1, made_traces.field(50, zlib.compress(made_traces.call())))],
        "mojo_locate": [(BUILD / "programs/mock_mojo_small").read_bytes()],
        "webkit_locate": [(BUILD / "programs/libsmall_webkit.so").read_bytes()],
        "mojom": [MOJOM.encode(), b"# A table.\na.B\n\t00000001 00000002 C\n"],
        "redact": [b"/home/quillfeather/a b/c.so\nf (https://a:b@c.org:8/quillfeather?d:1)\nfile:///x",
                   b"at [::2]:1, 10.0.0.1 or a.com/quillfeather\nx.L2hvbWUvYS9i %2Fa data:a,b"],
        "pt": [struct.pack("<BBBBIIH", flags, 94, 3, 24, 100, 1, 200) + code + packets
               for flags, (_, packets) in zip((6, 7, 38), runs)],
        "cutter": [b"\0" + struct.pack("<BBHH", 0, 2, 0, 0) + b"\x29" +
                   struct.pack("<BBHH", 40, 1, 0, len(packets)) + packets + b"\x2a\x73"
                   for _, packets in runs],
        "ring": ring_steps(), "waits": wait_rows(),
        "connections": [bytes([4, 0, 1, 16, 1, 5, 1, 2, 1, 2, 1, 0, 3, 4, 3, 6, 0, 5, 9, 4, 7, 1, 6, 9, 5])],
        **{f"link_{name}": link_rows(name) for name in frameworks},
        # A tap that has no conversation below starts from nothing.
        **{f"tap_{name}": [b""] for name in wire_frameworks},
        **{f"tap_{name}": conversations(name) for name in PROTOCOLS},
        "tap_dbus": conversations("dbus") + [bus_conversation(flip) for flip in (0, 1)],
        "tap_ipdl": [ipdl_conversation(narrow) for narrow in (False, True)],
        "ipdl_capture": [request + struct.pack("<BBBqQ", 2, 6, 0, 1, 0x10001) for request in
                         (struct.pack("<BBII", 1, 8, 0, 0), struct.pack("<BBII", 1, 8, 1, 0),
                          struct.pack("<BBII", 1, 16, 2, 0) + b"web=a^b=", sent_frames(),
                          struct.pack("<BBQI", 255, 0, 8192, 0))],
        "perf_records": trace_seeds.perf_records(),
        "notes": [struct.pack("<QII8sQII", 1, 3, 5, b"label", 2, 3, 0)],
        "translate": trace_seeds.code(),
        "call_stacks": [struct.pack("<BIQQQQQ", 0, 0, 0x1200, 0x8010, 0x1301, 0, 0x8020) +
                        struct.pack("<BIQQQQQ", 2, 1 | 8 << 8, 32, 7, 0x1200, 0x8000, 0) +
                        bytes([10, 4])],
        # Load the number; if it is the call's, allow it; else kill.
        "filter": [bytes(10) + bytes.fromhex("2000000000000000" "1500000100000000"
                                             "060000000000ff7f" "0600000000000080"),
                   b"\1AA=AGAAAAAAAAAAPPHP"],
        "prologue": [bytes(4) + b"\xf3\x0f\x1e\xfa\x55\x48\x89\xe5", bytes(4) + b"\x48\x8b\x05" +
                     bytes(4)],
        "libxul": [tools.run("objcopy", "--strip-all", MOCK_LIBXUL, "stripped") or
                   (tools.path / "stripped").read_bytes()],
        "elf": [(BUILD / f"tests/lib/binary/{name}.so").read_bytes()
                for name in ("frames_o2", "frames_hardened", "frames_no_tables", "names")] +
               [symbol_seeds.with_mini_debug_info(tools, BUILD / "tests/lib/binary/names.so")],
        "breakpad": symbol_seeds.breakpad_seeds(), "jit": symbol_seeds.jit_seeds(),
        "control": [b"\0\2\x08\1\2\x08\2\6\x08\3\x12\2/a\6\x08\5\x18\2\x20\1\2\x08\4"],
        "symbol_api": symbol_requests(tools),
        "patch": [(TESTS / "ipdl-hooks/source/tree/ipc/glue/MessageChannel.cpp").read_bytes()],
        "arguments": [b"--trigger=*Flush*>50ms\n--max-size\n1.5GiB\n--duration=2min\ntrue",
                      b"--name\nP*::[a-z]?\n--range=1s..2.5s\n--min-duration=250us",
                      b"PLayer::*:p99.9<=5ms\n*:count<10\n*:mean<1 s"],
    }


def write_seeds(folder):
    """Fills folder/NAME for each target, and returns the names."""
    with tempfile.TemporaryDirectory() as scratch:
        seeds = all_seeds(Tools(scratch))
    for name, inputs in seeds.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index, content in enumerate(inputs):
            (folder / name / str(index)).write_bytes(content)
    return sorted(seeds)
