"""The paper's experiment: train on plain photos, retrain on FDDB-360, and compare.

Each finished model and detection file is kept, so a second run does only what is missing. No
file that the user put or changed in the folder is replaced.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from fddb360_datasets.baselines.cnn.batches import Batches
from fddb360_datasets.baselines.cnn.comparison import COMPARISON_FILES, write_comparison
from fddb360_datasets.baselines.cnn.model import FORMAT_VERSION, Model, new_network, open_model
from fddb360_datasets.baselines.cnn.samples import fisheye_samples, in_folds, plain_samples, turned
from fddb360_datasets.baselines.cnn.settings import ANY_ANGLE, FIRST, Arm, Settings
from fddb360_datasets.baselines.cnn.training import train
from fddb360_datasets.detection.photos import photos_of
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import check_folder, filling, write_text
from fddb360_datasets.formats.labels.fddb import format_regions
from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.scoring.evaluation import evaluate, evaluate_on
from fddb360_datasets.scoring.result import Result
from fddb360_datasets.scoring.submission import describe
from fddb360_datasets.scoring.truth import plain_truth
from fddb360_datasets.scoring.writing import write_submission
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.splits import CROSS_VALIDATION, FOLDS, folds_of

KEPT_PER_IMAGE = 5  # on average; it keeps a split's submission under 500 kB


@dataclass(frozen=True)
class Trial:
    """Test images that each model is run on."""

    title: str
    folder: str  # where its detections lie, inside a split's folder
    samples: Sequence[Sample]
    evaluate: Callable[..., Result]

    def path(self, folder: Path, arm: Arm) -> Path:
        return folder / self.folder / f"cnn-{arm.name}.txt"


@dataclass(frozen=True)
class Experiment:
    out: Path
    photos: Sequence[Sample]  # the source that the dataset was built from
    dataset: str | None
    settings: Settings
    arms: Sequence[Arm]  # the first stage comes first
    workers: int = 0  # loader processes

    def run(self, split: str, validate: bool = False) -> str:
        """Train and score every arm on a `cv_K` split, and return the comparison.

        With `validate`, two training folds are held out for scoring, and no test fold is read.
        """
        folder, training = self.out / split, CROSS_VALIDATION[split]["train"]
        if validate:
            names = list(CROSS_VALIDATION)
            folder, split = self.out / f"{split}-validation", names[names.index(split) - 1]
            training = tuple(fold for fold in training if fold not in folds_of(split))
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder / ".lock", blocking=False):
                unwritten = [
                    f"cnn-{arm.name}.json"
                    for arm in self.arms
                    if not (folder / f"cnn-{arm.name}.txt").exists()
                ]
                check_folder(folder, [*COMPARISON_FILES, *unwritten])
                self._check_settings(folder)
                trials = self._trials(split)
                for arm in self.arms:
                    for trial in trials:
                        if not trial.path(folder, arm).exists():
                            model = self._model(arm, training, folder)
                            with filling(folder) as draft:
                                self._detect(model, trial, split, trial.path(draft, arm))
                return self._compare(folder, trials)
        except Timeout as error:
            raise Fddb360Error(f"another experiment is running in {folder}") from error

    def pool(self) -> str:
        """Compare on all ten folds, each detected by the models that were not trained on it."""
        folder, trials = self.out / "all", self._trials("all")
        with filling(folder) as draft:
            for arm, trial in product(self.arms, trials):
                parts = [trial.path(self.out / k, arm) for k in CROSS_VALIDATION]
                text = "".join(part.read_text(encoding="utf-8") for part in parts)
                write_text(trial.path(draft, arm), text)
        return self._compare(folder, trials)

    def _model(self, arm: Arm, folds: tuple[int, ...], folder: Path) -> Model:
        path = folder / f"cnn-{arm.name}.safetensors"
        if not path.exists():
            if arm == FIRST:
                network = new_network(self.settings.backbone, self.settings.seed)
            else:
                network = self._model(FIRST, folds, folder).network
            plain, fisheye = plain_samples(self.photos, folds), fisheye_samples(self.dataset, folds)
            batches = Batches(arm, plain, fisheye, self.settings)
            checkpoint = path.with_suffix(".checkpoint")
            train(network, batches, self.settings, checkpoint, self.workers)
            model = Model(network, f"CNN, {arm.title}", folds, photos_of(open_store(self.dataset)))
            with filling(folder) as draft:
                model.save(draft / path.name)
            checkpoint.unlink(missing_ok=True)
        return open_model(path)

    def _trials(self, split: str) -> list[Trial]:
        folds = folds_of(split)
        images, photos = fisheye_samples(self.dataset, folds), in_folds(self.photos, folds)
        ellipses = {photo.key: photo.objects.attributes["ellipse"] for photo in photos}
        truth = plain_truth(ellipses, {photo.key: photo.size for photo in photos})
        trials = [
            Trial("FDDB-360", ".", images, partial(evaluate, dataset=self.dataset, split=split)),
            Trial("plain FDDB", "plain-fddb", photos, partial(evaluate_on, truth)),
        ]
        if ANY_ANGLE in self.arms:
            title, images = "turned FDDB-360", [turned(image) for image in images]
            boxes = {image.key: image.objects.boxes for image in images}
            truth = plain_truth(boxes, {image.key: image.size for image in images}, title)
            trials.append(Trial(title, "turned", images, partial(evaluate_on, truth)))
        return trials

    def _detect(self, model: Model, trial: Trial, split: str, path: Path) -> None:
        samples = tqdm(trial.samples, f"{path.stem} on {trial.title}", unit="image", disable=None)
        detections = _best({sample.key: model(sample.image.pixels()) for sample in samples})
        if trial.folder == ".":
            about = describe(model.name, self.dataset, split, training_folds=model.training_folds)
            write_submission(path, detections, about)
        else:
            write_text(path, format_regions(detections))

    def _compare(self, folder: Path, trials: Sequence[Trial]) -> str:
        results = {
            trial.title: {
                arm: trial.evaluate(trial.path(folder, arm), box_format="xywh") for arm in self.arms
            }
            for trial in trials
        }
        with filling(folder) as draft:
            return write_comparison(draft, results)

    def _check_settings(self, folder: Path) -> None:
        """Record what a folder's files are made with, and refuse to mix in anything else."""
        wanted = {
            "format_version": FORMAT_VERSION,
            "dataset": open_store(self.dataset).manifest.digest(FOLDS),
            **asdict(self.settings),
        }
        path = folder / "settings.json"
        if not any(folder.rglob("cnn-*")):
            with filling(folder) as draft:
                write_text(draft / path.name, json.dumps(wanted, indent=2) + "\n")
        remedy = f"Choose another {argument('out')}."
        try:
            found = dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise Fddb360Error(f"{path} is missing or damaged", remedy) from error
        for name, value in wanted.items():
            if found.get(name) != value:
                raise Fddb360Error(
                    f"{folder} holds a run whose {name} is {found.get(name)!r}, not {value!r}",
                    remedy,
                )


def _best(detections: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Drop the lowest scores of the whole set, if it has too many."""
    scores = np.sort(np.concatenate([rows[:, 4] for rows in detections.values()]))
    floor = scores[: -KEPT_PER_IMAGE * len(detections)].max(initial=0)
    return {name: rows[rows[:, 4] > floor] for name, rows in detections.items()}
