"""Writes the C for table.h from xcb-proto's files: tabulate.py OUTPUT XML..."""

import sys
from pathlib import Path
from xml.etree import ElementTree


def entries(protocol: ElementTree.Element) -> list[str]:
    generic = {event.get("name") for event in protocol.findall("event")
               if event.get("xge") == "true" and protocol.get("extension-xname")}
    rows = []
    for element in protocol:
        name = element.get("name")
        if element.tag == "request":
            kind, number = "REQUEST", element.attrib["opcode"]
        elif element.tag in ("event", "eventcopy"):
            kind = "GENERIC_EVENT" if element.get("ref", name) in generic else "EVENT"
            number = element.attrib["number"]
        elif element.tag in ("error", "errorcopy"):
            kind, number = "ERROR", element.attrib["number"]
            name = name if name and name.startswith("Bad") else f"Bad{name}"
        else:
            continue
        if int(number) >= 0:
            rows.append(f'    {{X11_{kind}, {number}, "{name}"}},')
    return rows


def main(output: str, *sources: str) -> None:
    protocols = {root.get("extension-xname", ""): root
                 for root in (ElementTree.parse(source).getroot() for source in sources)}
    names: list[str] = []
    rows = []
    for extension, protocol in sorted(protocols.items()):
        added = entries(protocol)
        rows.append(f'    {{"{extension}", {len(names)}, {len(added)}}},')
        names += added
    Path(output).write_text("\n".join([
        '#include "frameworks/x11/tap/table.h"',
        "const struct table_name table_names[] = {", *names, "};",
        "const struct table_protocol table_protocols[] = {", *rows, "};",
        f"const size_t table_protocol_count = {len(rows)};", ""]))


if __name__ == "__main__":
    main(*sys.argv[1:])
