import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from PIL import Image

from fddb360_datasets import Fddb360Error, evaluate
from fddb360_datasets.reports.leaderboard import rank
from fddb360_datasets.scoring.submission import (
    Description,
    describe,
    read_description,
)
from fddb360_datasets.scoring.writing import write_submission
from tests.scoring.samples import FORMATS, detect, points, write
from tests.support import fddb360, refusal

OUTPUTS = [word for kind in ("md", "csv", "json", "html") for word in ("--out", f"board.{kind}")]


@pytest.fixture
def submit(demo_dataset, truth):
    def submit(file, noise=0.08, method=None, split="all", **more):
        more.setdefault("training_folds", [])
        description = describe(method or file, demo_dataset, split, **more)
        write_submission(f"in/{file}.txt", detect(truth, noise=noise), description)

    return submit


@pytest.fixture
def command(demo_dataset):
    return "leaderboard", "in", "--dataset", demo_dataset, "--resamples", 100


def test_a_submission_reads_back_exactly(submit, demo_dataset, truth):
    submit("a.v2", link="https://example.org", split="cv_1", training_folds=range(3, 11))
    assert points(evaluate("in/a.v2.txt", demo_dataset)) == points(
        evaluate(detect(truth), demo_dataset, "cv_1")
    )
    assert read_description(Path("in/a.v2.json")) == describe(
        "a.v2", demo_dataset, "cv_1", link="https://example.org", training_folds=range(3, 11)
    )


def test_the_first_format_stays_readable():
    Path("a.json").write_bytes(
        b'\xef\xbb\xbf{"format_version": 1, "method": "M", "split": "cv_5", "link": "https://x.org",'
        b'"training_folds": [1], "dataset_digest": "ab", "box_format": "xyxy", "notes": "any"}'
    )
    expected = Description("M", "cv_5", "https://x.org", (1,), "ab", "xyxy")
    assert read_description(Path("a.json")) == expected


@pytest.mark.parametrize(
    "text, words",
    [
        ('{"format_version": 3, "new": 1}', "format version 3.*Upgrade"),
        ('{"method": "m", "trained_folds": [1]}', "unknown key 'trained_folds'"),
        ('{"method": "m", "training_folds": "1,2"}', "list of numbers"),
        ('{"method": "m", "training_folds": [0]}', "from 1 to 10"),
        ('{"method": "m", "training_folds": [1], "training_folds": []}', "twice"),
        ('{"method": "m", "fitted_protocol": "loose"}', "fitted_protocol must be"),
        ('{"method": " "}', "method"),
        ('{"format_version": "1"}', "whole number"),
        ('{"method": "m",}', "not valid JSON.*line 1"),
    ],
)
def test_bad_descriptions(text, words):
    Path("a.json").write_text(text)
    with pytest.raises(Fddb360Error, match=f"a.json.*{words}"):
        read_description(Path("a.json"))


@pytest.mark.slow
def test_ranks_intervals_and_paired_tests(submit, command, demo_dataset, truth, capsys, read_page):
    for name, noise in (("a-poor", 0.4), ("good", 0.05), ("twin", 0.05)):
        submit(name, noise)
    assert fddb360(*command, *OUTPUTS) == 0
    data = json.loads(Path("board.json").read_text())
    good, twin, poor = entries = data["entries"]
    assert [(e["rank"], e["method"]) for e in entries] == [(1, "good"), (1, "twin"), (3, "a-poor")]
    alone = evaluate("in/a-poor.txt", demo_dataset).intervals(resamples=100)
    assert poor["tpr"] == alone["tpr"]._asdict() and poor["versus_next"] is None
    assert (good["versus_next"]["differs"], good["versus_next"]["p_value"]) == (False, 1)
    assert twin["versus_next"]["differs"] and twin["versus_next"]["low"] > 0

    page = read_page("board.html")
    assert len(page.all("img")) == 4 and all(a.startswith("data:") for a in page.addresses())
    for text in (capsys.readouterr().out, Path("board.md").read_text(), page.text):
        assert truth.digest in text and f"{poor['tpr']['value']:.4f}" in text
    rows = list(csv.DictReader(Path("board.csv").read_text().splitlines()))
    assert [float(row["ap"]) for row in rows] == [entry["ap"]["value"] for entry in entries]
    assert rows[0]["digest"] == data["digest"] == truth.digest


def test_every_format_with_and_without_a_description(demo_dataset, truth):
    paths = [write(kind, detect(truth), truth).name for kind in FORMATS]
    Path("README.md").write_text("Our leaderboard")
    entries = rank(".", demo_dataset, resamples=10).data["entries"]
    assert {(e["file"], e["rank"], e["status"]) for e in entries} == {
        (p, 1, "unverified") for p in paths
    }

    stated = {"method": "m", "split": "all", "dataset_digest": truth.digest, "training_folds": []}
    for name in ("found.meta.json", "yolo.json"):
        Path(name).write_text(json.dumps(stated))
    Path("folds.json").write_text('{"method": "says too little"}')
    entries = rank(".", demo_dataset, resamples=10).data["entries"]
    assert {e["file"] for e in entries if e["status"] == "verified"} == {"found.json", "yolo"}
    assert len(entries) == len(paths)


@pytest.mark.slow
def test_unfit_submissions_are_refused(submit, command, truth, capsys):
    submit("fair", split="cv_1", training_folds=[3, 10])
    submit("leak", split="cv_1", training_folds=[2, 3])
    submit("split", split="cv_2")
    write_submission("in/digest.txt", detect(truth), Description("d", "cv_1", dataset_digest="00"))
    Path("in/broken.txt").write_text("nonsense")
    message = refusal(capsys, *command, "--split", "cv_1", *OUTPUTS)
    data = json.loads(Path("board.json").read_text())
    assert [entry["method"] for entry in data["entries"]] == ["fair"]
    reasons = {refused["file"]: refused["reason"] for refused in data["refused"]}
    assert reasons["leak.txt"].endswith("trained on its test folds: 2")
    assert "cv_2" in reasons["split.txt"] and "digest is 00" in reasons["digest.txt"]
    assert reasons["broken.txt"].startswith("broken.txt:1: ")
    for text in (message, *(path.read_text() for path in Path().glob("board.*"))):
        assert all(file in text for file in reasons)


@pytest.mark.parametrize(
    "name",
    [
        "<img src=x onerror=alert(1)>&amp;",
        "=1+1;@SUM(A1)",
        "[x](javascript:alert(1)) | *b* `c` ~~d~~ \\",
        r"$\frac$ _人脸_ {{ 7 }}",
        "-2\x1b[31m\n# two",
    ],
)
@pytest.mark.slow
def test_names_stay_text(name, submit, command, capsys, read_page):
    submit("=[a]", method=name, link="javascript:alert(1)")
    submit("b", method=name, link='https://example.org/")<script>|')
    Path("in/+[bad](x).txt").write_text(f"{name}\n0")
    assert fddb360(*command, *OUTPUTS) == 1
    assert "\x1b" not in "".join(capsys.readouterr())

    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    Path("md.html").write_text(markdown.render(Path("board.md").read_text("utf-8")), "utf-8")
    for page, pictures in ((read_page("board.html"), 4), (read_page("md.html"), 0)):
        assert page.text.count(re.sub("[\x1b\n]", " ", name)) >= 2
        assert "+[bad](x).txt" in page.text
        assert [a["href"] for a in page.all("a")] == ["https://example.org/%22%29%3Cscript%3E%7C"]
        assert len(page.all("img")) == pictures and not page.all("script")
    for delimiter in ",;":
        rows = csv.reader(Path("board.csv").read_text("utf-8").splitlines(), delimiter=delimiter)
        assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row)


@pytest.mark.parametrize("out, words", [("in/a.json", "pass for a submission"), ("a.doc", ".md")])
def test_outputs_are_checked_first(out, words, submit, command, capsys):
    submit("a")
    assert words in refusal(capsys, *command, "--out", out)
    assert read_description(Path("in/a.json")).method == "a"


def test_one_protocol_for_all_and_it_is_named(submit, command, demo_dataset, capsys):
    submit("a")
    assert fddb360(*command, "--protocol", "tight", *OUTPUTS, "--out", "board.tex") == 0
    for text in (capsys.readouterr().out, *(path.read_text() for path in Path().glob("board.*"))):
        assert "tight protocol" in text and "paper protocol" not in text
    (entry,) = json.loads(Path("board.json").read_text())["entries"]
    tight, paper = (evaluate("in/a.txt", demo_dataset, protocol=p).ap for p in ("tight", None))
    assert entry["ap"]["value"] == pytest.approx(tight) != paper


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_names_stay_text(submit, command):
    names = [r"a_b & 50% \input{x}", '[1] *#$^~<>|"--', "Bajić 人 ^^5cinput{x} !`"]
    for file, name in enumerate(names):
        submit(str(file), 0.05 + file / 10, method=name)
    assert fddb360(*command, "--out", "board.tex") == 0
    Path("x.tex").write_text(r"\errmessage{a name ran as code}")
    Path("paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{board}\end{document}"
    )
    latex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    run = subprocess.run(latex, capture_output=True, text=True, errors="replace", check=False)
    assert run.returncode == 0 and "Missing character" not in Path("paper.log").read_text("latin-1")
    assert r"a\_b \& 50\% \textbackslash{}input\{x\}" in Path("board.tex").read_text("utf-8")


@pytest.mark.slow
def test_curves_fit_a_column_and_are_the_same_each_time(submit, command):
    submit("a", method=r"_first $\frac$")
    figures = [word for kind in ("pdf", "svg", "png") for word in ("--out", f"in/curves.{kind}")]
    written = []
    for _ in range(2):
        assert fddb360(*command, *figures) == 0
        written.append([path.read_bytes() for path in sorted(Path("in").glob("curves.*"))])
    assert written[0] == written[1] and b"/Type3" not in written[0][0]
    assert Image.open("in/curves.png").width == 3.25 * 600


def test_a_published_curve_lies_on_its_own_result(submit, demo_dataset):
    submit("a", 0.2, method="_mine")
    board = rank("in", demo_dataset, resamples=1)
    for kind, file in zip(("roc", "continuous"), board.results[0].write_roc("x"), strict=True):
        board.plot(kind, ax=(ax := Figure().subplots()), curves={"Theirs": file})
        mine, (counts, rates) = ax.lines[0].get_ydata(), ax.lines[1].get_data()
        last = np.diff(counts, append=np.inf) > 0
        np.testing.assert_allclose(rates[last], mine[counts[last].astype(int)], atol=1e-5)
        labels = [text.get_text().strip("\u200b") for text in ax.get_legend().get_texts()]
        assert labels == ["_mine", "Theirs (published)"]
    with pytest.raises(Fddb360Error, match="kind='continuous'"):
        board.plot(curves={"Theirs": file})


@pytest.mark.parametrize(
    "text, words",
    [("100 0.5\n", ":1: expected a rate"), ("0.5 0.1\n", "is a rate"), ("", "a curve has lines")],
)
def test_bad_curves(text, words, submit, command, capsys):
    submit("a")
    Path("curve.txt").write_text(text)
    assert words in refusal(capsys, *command, "--out", "c.png", "--curve", "A=curve.txt")
    assert not Path("c.png").exists()


@pytest.mark.slow
def test_plain_fddb(real_fddb, real_scoring):
    Path("in").mkdir()
    shutil.copy(real_scoring / "mtcnn/detections.txt", "in")
    board = rank("in", truth=real_fddb, resamples=10)
    assert board.data["scored_on"] == "FDDB, split all" and "Rim" not in str(board)
    discrete, _ = board.results[0].write_roc("ours")
    assert Path(discrete).read_bytes() == (real_scoring / "mtcnn/DiscROC.txt").read_bytes()
    one_list = next(real_fddb.rglob("*-03-ellipseList.txt"))
    assert rank("in", truth=one_list, resamples=1).data["scored_on"] == "FDDB, split fold_3"


def test_nothing_to_rank(command, capsys):
    assert "not a folder" in refusal(capsys, *command)
    Path("in").mkdir()
    assert "no submissions" in refusal(capsys, *command)
    Path("in/a.txt").write_text("")
    assert "every submission" in refusal(capsys, *command)


def test_unstated_training_folds_are_not_verified(submit, demo_dataset):
    submit("silent", training_folds=None)
    assert rank("in", demo_dataset).data["entries"][0]["unstated"] == ["training_folds"]


def test_a_description_must_belong_to_one_whole_submission(submit, demo_dataset):
    for file in ("good", "twin", "run/fold-01-out"):
        submit(file)
    Path("in/twin.csv").write_text("name,x,y,w,h,score")
    refused = {each["file"]: each["reason"] for each in rank("in", demo_dataset).data["refused"]}
    assert "run.json" in refused.pop("run")
    assert ["Rename one" in reason for reason in refused.values()] == [True, True]
