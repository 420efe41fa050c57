import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import Fddb360Error, limits
from fddb360_datasets.formats import text
from fddb360_datasets.formats.labels import fddb
from fddb360_datasets.formats.labels.fddb import format_regions, read_faces, read_regions

ROW = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=5, max_size=5)
NAME = st.from_regex(r"[a-zé][a-z0-9/_ ]{0,8}x", fullmatch=True)


@given(st.dictionaries(NAME, st.lists(ROW, max_size=4), max_size=5))
def test_round_trip_is_exact(regions):
    found = read_regions(format_regions(regions).encode(), "file")
    assert (found.names, found.counts) == (list(regions), list(map(len, regions.values())))
    assert found.rows.tolist() == [row for rows in regions.values() for row in rows]


def test_whole_numbers_are_written_short():
    assert format_regions({"a": np.array([[10, 0.5, 1]]), "b": []}) == "a\n1\n10 0.5 1\nb\n0\n"


def test_ellipse_lists_as_people_save_them():
    data = "\ufeffa/b\r\n1 \r\n\r\n 9\t8 -1.5e0 3 4  1\r\n\ufeff007\r\n0".encode()
    ellipses = read_faces(data, "list", only_ellipses=True).by_image()
    assert ellipses["a/b"].tolist() == [[9, 8, -1.5, 3, 4]] and ellipses["007"].shape == (0, 5)


@pytest.mark.parametrize("chunk, batch", [(3, 1), (2**20, 50_000)])
@pytest.mark.parametrize(
    "lines, line, words",
    [
        ("a|1|R|R|b|0", 4, "the count for 'a' is 1, but more rows follow"),
        ("a|2|R|b|1|R", 4, "count above may be higher"),
        ("a|3|R|b|1|R", 4, "count above may be higher"),
        ("a|2|R|b|0", 4, "count above may be higher"),
        ("a|1|b|1|R", 3, "count above may be higher"),
        ("a|3|R", 2, "ends after 1 rows"),
        ("a|R", 2, "expected the count"),
        ("a|-1", 2, "expected the count"),
        ("a|999999999999", 2, "limit"),
        ("a|0|b", 3, "the end of the file"),
        ("a|0||a|0", 4, "listed twice; it was first on line 1"),
        ("a|2|R|9 8 0 3 nan 1", 4, "'nan' is not a finite number"),
        ("a|1|9,5 8 0 3 4 1", 3, "'9,5' is not a number"),
        ("a|2|R|9 8 0 3 4", 4, "expected 6 numbers, but found 5"),
        ("a|1|9 8 0 3 4", 3, "major minor angle x y 1"),
        ("a|2|R|0 8 0 3 4 1", 4, "radii must be above 0"),
        ("0.9 12 0.5", 1, "curve file"),
        pytest.param("a|0|" + "x" * (limits.LINE_LENGTH + 1), 3, "longer than", id="long line"),
    ],
)
def test_faults_name_their_line(lines, line, words, chunk, batch, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK_CHARACTERS", chunk)
    monkeypatch.setattr(fddb, "_BATCH_ROWS", batch)
    data = lines.replace("R", "9 8 0 3 4 1").replace("|", "\n").encode()
    with pytest.raises(Fddb360Error, match=f"^list:{line}: .*{words}"):
        read_faces(data, "list", only_ellipses=True).by_image()
