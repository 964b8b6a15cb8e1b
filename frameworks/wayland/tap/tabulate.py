"""Writes the C for table.h from Wayland's protocol files: tabulate.py OUTPUT XML..."""

import sys
from pathlib import Path
from xml.etree import ElementTree

# The letters of a wl_message's signature.
LETTERS = {"int": "i", "uint": "u", "fixed": "f", "string": "s", "object": "o", "new_id": "n",
           "array": "a", "fd": "h"}


def method_row(method: ElementTree.Element) -> str:
    signature = creates = ""
    for argument in method.findall("arg"):
        if argument.get("type") == "new_id":
            creates = argument.get("interface", "")
            signature += "" if creates else "su"
        signature += LETTERS[argument.attrib["type"]]
    return f'    {{"{method.get("name")}", "{signature}", "{creates}"}},'


def main(output: str, *sources: str) -> None:
    interfaces: dict[str, ElementTree.Element] = {}
    # An early draft may use a name that a stable protocol took later.
    for source in sorted(sources, key=lambda path: ("unstable" in path, path)):
        for interface in ElementTree.parse(source).findall("interface"):
            interfaces.setdefault(interface.attrib["name"], interface)

    methods: list[str] = []
    rows = []
    for name, interface in interfaces.items():
        requests, events = interface.findall("request"), interface.findall("event")
        rows.append(f'    {{"{name}", {len(methods)}, {{{len(requests)}, {len(events)}}}}},')
        methods += map(method_row, requests + events)
    Path(output).write_text("\n".join([
        '#include "frameworks/wayland/tap/table.h"',
        "const struct method_text table_methods[] = {", *methods, "};",
        "const struct table_interface table_interfaces[] = {", *rows, "};",
        f"const size_t table_interface_count = {len(rows)};", ""]))


if __name__ == "__main__":
    main(*sys.argv[1:])
