import json
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from fddb360_datasets import Fddb360Error, evaluate
from fddb360_datasets.baselines.detectors import load_detector
from fddb360_datasets.detection.datasets import describe_run
from fddb360_datasets.detection.photos import photos_of
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.files import RECEIPT
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.splits import fold_number
from tests.support import contents, fddb360, refusal

torch = pytest.importorskip("torch")

from safetensors.torch import save_file  # noqa: E402

from fddb360_datasets.baselines.cnn import experiment, model, training  # noqa: E402
from fddb360_datasets.baselines.cnn.batches import Batches  # noqa: E402
from fddb360_datasets.baselines.cnn.loss import detection_loss  # noqa: E402
from fddb360_datasets.baselines.cnn.network import ResNet18, cell_centres  # noqa: E402
from fddb360_datasets.baselines.cnn.samples import fisheye_samples, plain_samples  # noqa: E402
from fddb360_datasets.baselines.cnn.settings import (  # noqa: E402
    ARMS,
    FIRST,
    MIXED,
    RETRAINED,
    Settings,
)

pytestmark = pytest.mark.slow

TRAINING = tuple(range(3, 11))
TINY = Settings(backbone=None, first_steps=2, retraining_steps=4, batch=4, crop=64)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def photos(demo_source):
    with open_source(demo_source, custom=True) as source:
        yield source.samples


@pytest.fixture(scope="module")
def rows(photos, demo_dataset):
    return plain_samples(photos, TRAINING), fisheye_samples(str(demo_dataset), TRAINING)


@pytest.fixture(scope="module")
def trained(rows, demo_dataset, tmp_path_factory):
    """A model trained on the demo data, from random weights."""
    settings = replace(TINY, retraining_steps=80, crop=128, rotation_share=0, learning_rate=1e-3)
    path = tmp_path_factory.mktemp("cnn") / "face model é.safetensors"
    network = model.new_network(None, 0)
    training.train(network, Batches(RETRAINED, *rows, settings), settings, path.with_name("x"))
    model.Model(network, "demo CNN", TRAINING, photos_of(open_store(demo_dataset))).save(path)
    return path


@pytest.fixture
def command(demo_dataset, demo_source):
    where = ["--dataset", demo_dataset, "--source", demo_source, "--out", "out", "--workers", 1]
    return ["experiment", *where, "--backbone", "none", "--steps", 1, 1]


def test_the_model_learns_and_detect_runs_it(trained, demo_dataset):
    untrained = model.Model(model.new_network(None, 0).eval(), "untrained", ())
    test = fisheye_samples(str(demo_dataset), (1, 2))
    before = {each.key: untrained(each.image.pixels()) for each in test}
    options = ["--dataset", demo_dataset, "--out", "found.txt", "--workers", 1]
    assert fddb360("detect", "--detector", trained, *options) == 0
    assert evaluate(before, demo_dataset, "cv_1").ap < 0.1
    assert evaluate("found.txt", demo_dataset, "cv_1").ap > 0.5
    assert json.loads(Path("found.json").read_text())["method"] == "demo CNN"
    opened = model.open_model(trained)
    assert opened.training_folds == TRAINING
    assert opened.photos.fingerprints == photos_of(open_store(demo_dataset)).fingerprints


def test_a_model_in_format_1_gives_the_results_of_release_1_0_0(demo_dataset, monkeypatch):
    """The file is made here, in 1.0.0's layout. `expected` is the best five that 1.0.0 found."""
    monkeypatch.setattr("fddb360_datasets.baselines.cnn.network.has_bfloat16", lambda device: False)
    stored = json.loads(Path(__file__).with_name("cnn_format_1.json").read_bytes())
    random = np.random.RandomState(0)  # its stream never changes

    def weights(name, shape):
        if len(shape) == 4:
            return random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        return random.uniform(0.8, 1.2, shape) - name.endswith(("bias", "mean"))

    tensors = {
        name: torch.tensor(weights(name, shape), dtype=torch.float32 if shape else torch.int64)
        for name, shape in stored["tensors"].items()
    }
    tensors["head.bias"] = torch.tensor(stored["head_bias"])
    save_file(tensors, "old.safetensors", stored["metadata"])
    detector = load_detector("old.safetensors")
    found = detector(random.randint(0, 256, (70, 90, 3), np.uint8))
    assert (detector.name, detector.training_folds) == ("CNN, first stage", (3, 4))
    assert found.boxes[:5] == pytest.approx(np.array(stored["expected"])[:, :4], abs=1)
    assert found.scores[:5] == pytest.approx(np.array(stored["expected"])[:, 4], abs=0.002)
    # It names its custom source by a digest alone, which says nothing of any other dataset.
    assert describe_run(detector, open_store(demo_dataset), None).training_folds is None


def test_any_size_of_image_gives_boxes_inside_it(trained):
    detector = model.open_model(trained)
    for height, width in [(1, 1), (33, 200), (95, 64)]:
        found = detector(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))
        assert found.shape[1] == 5
        assert (found[:, :2] >= 0).all() and (found[:, :2] + found[:, 2:4] <= (width, height)).all()


@pytest.mark.parametrize("face", [[20, 10, 50, 54], [15, 8, 17, 40]])
def test_the_loss_vanishes_only_for_the_right_answer(face):
    cells = cell_centres(torch.zeros(1, 64, 96, 3))
    faces = torch.tensor([[face, [0, 0, 0, 0]]], dtype=torch.float32)
    right = faces[:, :1].expand(1, len(cells), 4)
    logits = torch.zeros(1, len(cells), requires_grad=True)
    detection_loss(logits, right, cells, faces).backward()
    on_face = logits.grad < 0
    centre = (faces[0, 0, :2] + faces[0, 0, 2:]) / 2
    assert (cells[on_face[0]].mean(dim=0) - centre).abs().max() <= 4

    sure = torch.where(on_face, 20.0, -20.0)
    assert detection_loss(sure, right, cells, faces) < 1e-4
    assert detection_loss(sure, right + 5, cells, faces) > 0.1
    assert detection_loss(-sure.abs(), right, cells, faces) > 1
    assert 1 < detection_loss(sure, right, cells, 0 * faces) < torch.inf


def test_the_mixed_arm_draws_on_both_kinds_of_rows(rows):
    parts = Batches(MIXED, *rows, TINY).parts
    assert [(source, order.shape) for source, _, order in parts] == [
        (rows[0], (4, 1)),
        (rows[1], (4, 3)),
    ]


def test_an_interrupted_run_with_workers_resumes_to_the_same_weights(rows, monkeypatch):
    def weights(checkpoint, workers=0):
        network = model.new_network(None, 0)
        training.train(network, Batches(MIXED, *rows, TINY), TINY, Path(checkpoint), workers)
        return network.state_dict()

    whole = weights("whole")
    steps, take_step = [], training.take_step

    def interrupting(*args):
        steps.append(1)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return take_step(*args)

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "take_step", interrupting)
    with pytest.raises(KeyboardInterrupt):
        weights("cut")
    resumed = weights("cut", workers=1)
    assert len(steps) == 5
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)

    Path("cut").write_bytes(Path("cut").read_bytes()[:1000])
    with pytest.raises(Fddb360Error, match="cut is damaged"):
        weights("cut")


def test_the_command_writes_a_comparison_and_keeps_its_work(command, demo_dataset, capsys):
    assert fddb360(*command) == 0
    assert "retrained − plain" in capsys.readouterr().out
    files = contents(Path("out/cv_1"))
    assert {"comparison.md", "curves.png", "missed-faces.png", "cnn-plain.txt"} < files.keys()
    assert json.loads(files["cnn-retrained.json"])["training_folds"] == list(TRAINING)
    assert files["cnn-plain.safetensors"] != files["cnn-first.safetensors"]
    made = Path("out/cv_1/cnn-retrained.safetensors").stat().st_mtime_ns

    assert fddb360(*command) == 0
    assert Path("out/cv_1/cnn-retrained.safetensors").stat().st_mtime_ns == made
    assert "seed is 0, not 1" in refusal(capsys, *command, "--seed", 1)
    assert {**contents(Path("out/cv_1")), RECEIPT: files[RECEIPT]} == files

    Path("out/cv_1/comparison.md").write_text("My own words")
    assert "comparison.md would be lost" in refusal(capsys, *command)
    assert Path("out/cv_1/comparison.md").read_text() == "My own words"

    detect = ["detect", "--detector", "out/cv_1/cnn-first.safetensors", "--dataset", demo_dataset]
    assert "trained on" in refusal(capsys, *detect, "--split", "cv_2", "--out", "seen.txt")


@pytest.mark.parametrize("name", ["comparison.md", "curves.png", "settings.json", "cnn-plain.json"])
def test_a_file_that_the_user_put_there_is_kept_before_any_training(command, capsys, name):
    Path("out/cv_1").mkdir(parents=True)
    Path("out/cv_1", name).write_text("mine")
    assert f"{name} would be lost" in refusal(capsys, *command)
    assert contents(Path("out/cv_1")) == {name: b"mine"}


@pytest.mark.parametrize(
    ("split", "validate", "trained_on", "scored_on"),
    [("cv_2", False, {1, 2, *range(5, 11)}, {3, 4}), ("cv_1", True, {*range(3, 9)}, {9, 10})],
)
def test_no_test_fold_is_trained_on(
    split, validate, trained_on, scored_on, photos, demo_dataset, monkeypatch
):
    fold_of = {photo.key: fold_number(photo.split) for photo in photos}
    fold_of |= {row["name"]: row["fold"] for row in open_store(demo_dataset).rows("all")}
    seen = []

    def note(network, batches, *rest):
        seen.extend({fold_of[each.key] for each in samples} for samples, *_ in batches.parts)

    monkeypatch.setattr(experiment, "train", note)
    run = experiment.Experiment(Path("out"), photos, str(demo_dataset), TINY, [FIRST, MIXED])
    run.run(split, validate)
    assert seen == [trained_on] * 3
    (path,) = Path("out").glob("*/plain-fddb/cnn-mixed.txt")
    assert {fold_of[line] for line in path.read_text().split() if line in fold_of} == scored_on


def test_all_splits_and_arms_are_pooled(photos, demo_dataset, monkeypatch):
    class Everywhere:
        name, training_folds = "one box", ()

        def __call__(self, image):
            return np.array([[10, 10, 50, 50, 0.5]])

    monkeypatch.setattr(experiment.Experiment, "_model", lambda *args: Everywhere())
    monkeypatch.setattr("fddb360_datasets.baselines.cnn.comparison._figures", lambda results: [])
    run = experiment.Experiment(Path("out"), photos, str(demo_dataset), TINY, [*ARMS.values()])
    for k in range(1, 6):
        run.run(f"cv_{k}")
    text = run.pool()
    assert "AP by split" in text and "turned FDDB-360" in text and "mixed − retrained" in text
    pooled = evaluate("out/all/cnn-any-angle.txt", demo_dataset, box_format="xywh")
    assert len(pooled.detections.scores) == 6 * len(photos)


def test_the_command_refuses_a_converted_dataset(capsys):
    converted = Path(__file__).parents[1] / "store" / "format_2"
    assert "`fddb360 build` made" in refusal(capsys, "experiment", "--dataset", converted)


def test_a_backbone_file_is_loaded_and_its_early_layers_stay_fixed(rows):
    weights = ResNet18().state_dict()
    save_file({**weights, "fc.bias": torch.zeros(1000)}, "resnet.safetensors")
    settings = replace(TINY, backbone="resnet.safetensors")
    network = model.new_network(settings.backbone, 1)
    training.train(network, Batches(FIRST, *rows, settings), settings, Path("checkpoint"))
    for name, values in network.backbone.state_dict().items():
        early = name.startswith(("conv1", "bn1", "layer1"))
        assert torch.equal(values.cpu(), weights[name]) == early, name


def test_bad_models_are_refused(trained, monkeypatch):
    Path("cut.safetensors").write_bytes(trained.read_bytes()[:100_000])
    save_file({"x": torch.zeros(1)}, "other.safetensors")
    save_file({"x": torch.tensor([torch.nan])}, "nan.safetensors")
    for name, message in [
        ("absent", "cannot read"),
        ("cut", "cannot read"),
        ("other", "not a model"),
        ("nan", "not finite"),
    ]:
        with pytest.raises(Fddb360Error, match=message):
            model.open_model(f"{name}.safetensors")
    with pytest.raises(Fddb360Error, match="not a ResNet-18"):
        model.new_network("other.safetensors", 0)
    monkeypatch.setattr(model, "FORMAT_VERSION", 0)
    with pytest.raises(Fddb360Error, match="Upgrade"):
        model.open_model(trained)


def test_a_backbone_download_that_is_cut_gives_a_message(command, capsys, monkeypatch):
    class Cutting(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", '"cut"')
            self.send_header("Content-Length", "1000")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"ten bytes.")

    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with HTTPServer(("127.0.0.1", 0), Cutting) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        local = partial(hf_hub_download, endpoint=f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setattr("huggingface_hub.hf_hub_download", local)
        message = refusal(capsys, *command, "--backbone", "cut/short")
        hub.shutdown()
    assert "cannot get cut/short" in message and "give --backbone" in message


def test_the_command_names_a_wrong_source_and_a_missing_backbone(
    command, demo_source, capsys, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "give --backbone" in refusal(capsys, *command, "--backbone", "no/such-model")

    shutil.copytree(demo_source, "edited")
    fold = next(Path("edited").rglob("*ellipseList.txt"))
    name, count, _, *rest = fold.read_text().splitlines()
    fold.write_text("\n".join([name, count, "9 9 0 30 30 1", *rest]))
    command[command.index(demo_source)] = "edited"
    assert "another source" in refusal(capsys, *command)
