# The public names. `__init__.py` reads this list to import each on first use, and the API
# reference is made from it. Type checkers take a name as public only in the form `x as x`.
from .augmentation.augment import Augment as Augment
from .augmentation.rotation import rotate as rotate
from .baselines.detectors import load_detector as load_detector
from .detection.datasets import Run as Run
from .detection.datasets import detect as detect
from .detection.detector import Detector as Detector
from .detection.fitting import fit_boxes as fit_boxes
from .detection.unwarping import through_lens as through_lens
from .errors import Fddb360Error as Fddb360Error
from .exports.export import export as export
from .fddb.preset import build as build
from .formats.arrays import Detections as Detections
from .lenses.camera import Camera as Camera
from .lenses.camera_window import CameraWindow as CameraWindow
from .lenses.window import Window as Window
from .objects import Frame as Frame
from .objects import Objects as Objects
from .objects import Sample as Sample
from .pipeline.verifying import verify as verify
from .publishing import Published as Published
from .publishing import push as push
from .reports.leaderboard import Leaderboard as Leaderboard
from .reports.leaderboard import rank as rank
from .reports.tables import as_text as as_text
from .scoring.bootstrap import Interval as Interval
from .scoring.bootstrap import difference as difference
from .scoring.evaluation import evaluate as evaluate
from .scoring.evaluation import evaluate_on as evaluate_on
from .scoring.result import Result as Result
from .scoring.submission import Description as Description
from .scoring.submission import describe as describe
from .scoring.submission import write_submission as write_submission
from .scoring.truth import Truth as Truth
from .scoring.truth import plain_truth as plain_truth
from .store.manifest import Manifest as Manifest
from .store.reading import Store as Store
from .store.reading import open_store as open_store
from .synthesis.fisheye import fisheye as fisheye
from .synthesis.recipe import Recipe as Recipe
from .synthesis.widening import Widened as Widened
from .synthesis.widening import widen as widen

__version__: str
