"""Sources past a limit are refused before they could fill the memory."""

import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from tests.support import resource_limit, run_after

pytestmark = pytest.mark.slow
LIST = "FDDB-fold-01-ellipseList.txt"


def huge_photo():
    Path(LIST).write_text("photo\n0\n")
    Image.new("1", (18_000, 18_000)).save("photo.png", compress_level=1)  # 972 MB as RGB
    return "."


def huge_member():
    with (
        zipfile.ZipFile("source.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(LIST, "w") as member,
    ):
        for _ in range(600):
            member.write(bytes(2**20))
    return "source.zip"


def endless_line():
    Path(LIST).write_bytes(b"x" * 60_000_000)
    return "."


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize("source", [huge_photo, huge_member, endless_line])
def test_refused_under_a_cap_on_memory_and_time(source, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each of its threads reserves memory
    caps = resource_limit("RLIMIT_DATA", 500 * 2**20) + resource_limit("RLIMIT_CPU", 20)
    done = run_after(caps, "build", "--custom", "--source", source(), "--out", "out")
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert "the limit" in done.stderr
