"""Checks the hand-over format against the classes that it carries."""

import re

from harness.system import ROOT

SOURCE = ROOT / "src/pooler"


def without_comments(path):
    return re.sub(r" *//.*", "", path.read_text())


HEADERS = "\n".join(map(without_comments, sorted(SOURCE.glob("*/*.h"))))
# Each record's type, and the body of its `fields`.
RECORDS = dict(
    re.findall(
        r"void fields\(auto& archive, ([\w:]+)& x\) \{(.*?)\}\n(?=\s*static|\};)",
        without_comments(SOURCE / "upgrade/format.h"),
        re.DOTALL,
    )
)


def definition(name):
    """The body of a class or enum, as clang-format lays it out, with its members at the margin."""
    text = HEADERS
    for part in name.removeprefix("event::").split("::"):
        head = rf"^(?:class|struct|enum class) (?:alignas\(\d+\) )?{part}\b[^;{{]*\{{"
        [body] = re.findall(head + r"([^\n]*?(?=\};)|.*?(?=^\};))", text, re.DOTALL | re.MULTILINE)
        text = re.sub(r"(?m)^  ", "", body)
    return text


def members(name):
    """Its data members, but for references."""
    kind = r"(?!using |friend |static |enum |class |struct )\w[\w: ]*(?:<.*>)?\*?"
    return set(re.findall(rf"(?m)^{kind} (\w+)(?: = .*|\{{.*\}})?;$", definition(name)))


def test_every_member_is_handed_over_or_is_said_to_stay_behind():
    assert members("Shape") == {"parameters", "columns", "returns_rows"}
    forgotten = {
        f"{name}::{member}"
        for name, body in RECORDS.items()
        for member in members(name)
        if name != "DatabaseConfig" and not re.search(rf"\bx\.{member}\b", body)
    }
    assert not forgotten, "name these in src/pooler/upgrade/format.h"


def test_a_database_is_handed_over_with_all_that_identifies_its_servers():
    compared = re.search(r"std::tie\((d\.dbname[^)]*)", (SOURCE / "config/entries.cpp").read_text())
    carried = re.findall(r"x\.(\w+)", RECORDS["DatabaseConfig"])
    assert set(re.findall(r"d\.(\w+)", compared[1])) <= set(carried)
