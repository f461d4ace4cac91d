"""Runs a program so that using too much memory ends it."""

import functools
import os
from pathlib import Path


@functools.cache
def _sanitizer_options(binary: Path) -> str | None:
    """The variable by which its sanitizer is configured, if it has one that shadows memory."""
    image = binary.read_bytes()
    marks = {b"__asan_init": "ASAN_OPTIONS", b"__tsan_init": "TSAN_OPTIONS"}
    return next((variable for mark, variable in marks.items() if mark in image), None)


def memory_cap(binary: Path, megabytes: int) -> tuple[list[str], dict[str, str]]:
    """The launcher and the additions to the environment that cap `binary`.

    The kernel refuses it any heap or stack past the cap, touched or not. A sanitizer maps terabytes
    at start, so there the cap is weaker: the sanitizer looks at resident memory ten times a second,
    and twice as much is allowed, for its own overhead.
    """
    if variable := _sanitizer_options(binary):
        options = f"hard_rss_limit_mb={2 * megabytes}:quarantine_size_mb=16"
        return [], {variable: f"{os.environ.get(variable, '')}:{options}"}
    # Each thread's whole stack counts, so that the usual 8 MB would make it a cap on threads.
    return ["prlimit", f"--data={megabytes << 20}", f"--stack={1 << 20}"], {}
