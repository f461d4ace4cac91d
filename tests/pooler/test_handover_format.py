"""Checks the hand-over format against the classes that it carries, and against its record."""

import re
from pathlib import Path

from harness.system import ROOT

SOURCE = ROOT / "src/pooler"
RECORD = Path(__file__).with_name("handover_format.txt")
ENUMS = [
    "Address::Family",
    "Client::Console",
    "Fault",
    "HostGroup::Standing",
    "HostState::Status",
    "LoginFailure",
    "Pin",
    "PoolMode",
    "Replication",
    "Request",
    "RequestRelay::Stop",
    "Role",
    "Stat",
    "TargetSessionAttrs",
]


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
    for part in name.split("::"):
        head = rf"^(?:class|struct|enum class) (?:alignas\(\d+\) )?{part}\b[^;{{]*\{{"
        [body] = re.findall(head + r"([^\n]*?(?=\};)|.*?(?=^\};))", text, re.DOTALL | re.MULTILINE)
        text = re.sub(r"(?m)^  ", "", body)
    return text


def members(name):
    """Its data members, but for references."""
    kind = r"(?!using |friend |static |enum |class |struct )\w[\w: ]*(?:<.*>)?\*?"
    return set(re.findall(rf"(?m)^{kind} (\w+)(?: = .*|\{{.*\}})?;$", definition(name)))


def layout():
    """What each place in a record, and each number in an enum or a set of flags, stands for."""
    found = {
        name: re.findall(r"[\w.]+", re.search(r"archive\((.*?)\);", body, re.DOTALL)[1])
        for name, body in RECORDS.items()
    }
    found |= {name: re.findall(r"\w+", definition(name)) for name in ENUMS}
    flags = re.findall(r"(k\w+) = 1 << (\d+);", without_comments(SOURCE / "session/sql_effects.h"))
    found["effect"] = [name for name, _ in sorted(flags, key=lambda flag: int(flag[1]))]
    changes = re.search(r"variant<([^>]*)> what;", definition("NamedStatements"))
    found["Change"] = re.findall(r"\w+", changes[1])
    return {name: [word.removeprefix("x.") for word in words] for name, words in found.items()}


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
    assert set(re.findall(r"d\.(\w+)", compared[1])) <= set(layout()["DatabaseConfig"])


def test_what_earlier_releases_wrote_keeps_its_meaning():
    now = layout()
    lines = (line.split() for line in RECORD.read_text().splitlines() if not line.startswith("#"))
    for name, *recorded in lines:
        kept = [old if new == "retired" else new for old, new in zip(recorded, now[name])]
        assert kept == recorded, f"{name} may grow only at its end"
