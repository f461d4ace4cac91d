"""The Debian packages that scripts/package makes from the build under test."""

import gzip
import re
import shutil

import pytest

from harness.system import build_dir, run

PROGRAMS = {"cistern": [[]], "cistern-insights": [[], ["churn"], ["serve"]]}

pytestmark = pytest.mark.timeout(600)  # Test processes take turns at making the packages.


@pytest.fixture(scope="module")
def unpacked(packages, tmp_path_factory):
    root = tmp_path_factory.mktemp("unpacked")
    for package in packages:
        run(["dpkg-deb", "--extract", package, root])
    return root


def test_each_package_needs_only_its_own_libraries(packages):
    insights, pooler, cache = (run(["dpkg-deb", "--field", each, "Depends"]) for each in packages)
    assert "liburing" in pooler and "libpq" not in pooler
    assert "libsqlite3" in insights and "liburing" not in insights
    assert re.search(r"postgresql-\d+$", cache) and "libsqlite3" not in cache


def test_each_package_credits_the_code_that_it_embeds(unpacked):
    files = sorted(unpacked.glob("usr/share/doc/*/copyright"))
    pooler, insights, cache = (file.read_text() for file in files)
    assert "Abseil" in pooler and "Chart.js" not in pooler
    for notice in ("Chart.js Contributors", "@kurkle/color", "CLI11", "Niels Lohmann"):
        assert notice in insights
    assert "Permission is hereby granted" in insights
    assert "PostgreSQL Global Development Group" in cache


def test_each_package_has_the_changelog(unpacked):
    assert len(list(unpacked.glob("usr/share/doc/*/CHANGELOG.md"))) == 3


def test_a_release_build_is_hardened(unpacked):
    if "CMAKE_BUILD_TYPE:STRING=Release" not in (build_dir() / "CMakeCache.txt").read_text():
        pytest.skip("only release builds are hardened")
    binaries = [*unpacked.glob("usr/bin/*"), *unpacked.glob("usr/lib/postgresql/*/lib/*.so")]
    assert len(binaries) == 3
    for binary in binaries:
        elf = run(["readelf", "--wide", "--segments", "--dynamic", "--dyn-syms", binary])
        for mark in ("type is DYN", "GNU_RELRO", "BIND_NOW", "__stack_chk_fail"):
            assert mark in elf, (binary, mark)
        assert re.search(r"GNU_STACK.* RW ", elf)


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_man_page_has_every_option(unpacked, program):
    source = gzip.decompress((unpacked / f"usr/share/man/man1/{program}.1.gz").read_bytes())
    assert run(["sh", "-c", "groff -man -ww -z 2>&1"], input=source.decode()) == ""
    usage = [run([unpacked / "usr/bin" / program, *words, "--help"]) for words in PROGRAMS[program]]
    option = re.compile(r"--[a-z][a-z-]*")
    documented = option.findall(source.decode().replace("\\-", "-"))
    assert set(documented) == set(option.findall("".join(usage)))


def test_the_example_configuration_is_valid_with_every_line_on(unpacked, tmp_path):
    folder = shutil.copytree(unpacked / "etc/cistern", tmp_path / "etc")
    key, certificate = folder / "pooler.key", folder / "pooler.crt"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost".split()
    run([*request, "-keyout", key, "-out", certificate])
    shutil.copy(certificate, folder / "database-ca.crt")
    example = (folder / "cistern.ini").read_text().replace("/etc/cistern", str(folder))
    for text in (example, re.sub(r"^;(?=\w)", "", example, flags=re.M)):
        (folder / "cistern.ini").write_text(text)
        check = [unpacked / "usr/bin/cistern", "--check", folder / "cistern.ini"]
        assert "is valid" in run(check)


def test_systemd_accepts_the_unit_and_rates_it_as_confined(unpacked, tmp_path):
    unit = (unpacked / "usr/lib/systemd/system/cistern.service").read_text()
    copy = tmp_path / "cistern.service"
    copy.write_text(unit.replace("=cistern ", f"={unpacked}/usr/bin/cistern "))
    assert run(["sh", "-c", 'systemd-analyze verify --man=no "$0" 2>&1', copy]) == ""
    assert " OK " in run(["systemd-analyze", "security", "--offline=yes", "--threshold=20", copy])
