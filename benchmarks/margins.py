"""How good the margins are, beside PyPatchMatch's, and how well they keep clear of skin."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.measuring import folder_from, report
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.geometry.ellipses import ellipse_boxes, ellipse_outlines
from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.recipes.inpainting.cells import FULL, WINDOW, skin_mask, window_sums
from fddb360_datasets.recipes.inpainting.filling import fill_gap, survey
from fddb360_datasets.recipes.inpainting.guide import make_guide
from fddb360_datasets.recipes.inpainting.matching import FORBIDDEN, choose_sources, source_costs

HELD_OUT_FOLDS = range(6, 11)  # the inpainter and the skin rule were tuned on folds 1 to 5

GapFiller = Callable[[np.ndarray, np.ndarray, int], np.ndarray]  # photo, ellipses, gap width


def ours(photo: np.ndarray, ellipses: np.ndarray, gap: int) -> np.ndarray:
    return fill_gap(photo, ellipse_boxes(ellipses, photo.shape[1], len(photo)), gap, seed=0)


def patchmatch(photo: np.ndarray, ellipses: np.ndarray, gap: int) -> np.ndarray:
    from patchmatch import patch_match

    layout, hole = gap_layout(photo, gap)
    face = ellipse_mask(photo, ellipses)
    faces = np.hstack([face, np.zeros((len(photo), gap), bool), face])
    filled = patch_match.inpaint(layout, hole, global_mask=faces, patch_size=3)
    return filled[:, photo.shape[1] : -photo.shape[1]]


def telea(photo: np.ndarray, ellipses: np.ndarray, gap: int) -> np.ndarray:
    filled = cv2.inpaint(*gap_layout(photo, gap), 3, cv2.INPAINT_TELEA)
    return filled[:, photo.shape[1] : -photo.shape[1]]


def gap_layout(photo: np.ndarray, gap: int) -> tuple[np.ndarray, np.ndarray]:
    """`photo | gap | photo`, and the mask of the gap."""
    layout = np.hstack([photo, np.zeros((len(photo), gap, 3), np.uint8), photo])
    hole = np.zeros(layout.shape[:2], np.uint8)
    hole[:, photo.shape[1] : -photo.shape[1]] = 1
    return layout, hole


def ellipse_mask(photo: np.ndarray, ellipses: np.ndarray) -> np.ndarray:
    mask = np.zeros(photo.shape[:2], np.uint8)
    for outline in ellipse_outlines(ellipses):
        cv2.fillConvexPoly(mask, np.rint(outline - 0.5).astype(np.int32), (1,))
    return mask > 0


def margin_quality(photos: list[Sample], fill: GapFiller) -> tuple[float, float, float]:
    """Hide each photo's outer sevenths and fill them in again.

    Returns the mean colour error, the mean texture ratio, and the ratio of the mean textures.
    """
    rows = []
    for photo in photos:
        whole = photo.image.pixels()
        margin = whole.shape[1] // 7
        middle = whole[:, margin : 6 * margin].copy()
        gap = fill(
            middle, photo.objects.attributes["ellipse"] - np.array([0, 0, 0, margin, 0]), 2 * margin
        )
        new = np.array([gap[:, margin:], gap[:, :margin]], np.float32)
        hidden = np.array([whole[:, :margin], whole[:, 6 * margin : 7 * margin]], np.float32)
        error = np.abs([cv2.blur(difference, (9, 9)) for difference in new - hidden]).mean()
        rows.append([error, texture(new), texture(hidden)])
    errors, made, real = np.array(rows).T
    return errors.mean(), (made / real).mean(), made.mean() / real.mean()


def texture(margins: np.ndarray) -> float:
    return float(np.mean([np.abs(np.diff(margins, axis=axis)).mean() for axis in (1, 2)]))


def copied_skin(photo: np.ndarray, ellipses: np.ndarray) -> list[float]:
    """The share of skin in the chosen source patches, without the skin cost and with it."""
    height, width = photo.shape[:2]
    cells, costs = survey(photo, ellipse_boxes(ellipses, width, height))
    if (costs == FORBIDDEN).all():
        return [0, 0]
    guide = make_guide(cells, 2 * round(width / 5) // cells.size)
    blind = source_costs(replace(cells, skin=np.zeros_like(cells.skin)))
    shares = window_sums(cells.skin) / (FULL * WINDOW * WINDOW)
    chosen = [choose_sources(cells, table, guide, seed=0) for table in (blind, costs)]
    return [shares[sources[..., 0], sources[..., 1]].mean() for sources in chosen]


def report_skin(photos: list[Sample]) -> None:
    faces, outside, copied = [], [], []
    for photo in photos:
        pixels = photo.image.pixels()
        skin, lightness = skin_mask(pixels), cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        masks = [
            ellipse_mask(pixels, ellipse[None]) for ellipse in photo.objects.attributes["ellipse"]
        ]
        faces += [(lightness[mask].mean(), skin[mask].mean()) for mask in masks]
        elsewhere = ~np.any(masks, axis=0)
        outside.append([skin[elsewhere].sum(), elsewhere.sum()])
        copied.append(copied_skin(pixels, photo.objects.attributes["ellipse"]))
    terciles = np.array_split(np.array(sorted(faces)), 3)
    for name, tercile in zip(("darkest", "middle", "lightest"), terciles, strict=True):
        report(
            f"skin found in the {name} third of {len(faces)} faces", f"{tercile[:, 1].mean():.1%}"
        )
    report("skin found outside faces", f"{np.divide(*np.sum(outside, axis=0)):.1%}")
    without, with_cost = np.mean(copied, axis=0)
    report(f"skin in copied patches of {len(photos)} photos, no skin cost", f"{without:.1%}")
    report("the same with the skin cost", f"{with_cost:.1%}")


def main() -> None:
    with open_source(folder_from("FDDB360_TEST_FDDB"), folds=HELD_OUT_FOLDS) as source:
        report_skin(source.samples)
        sample = source.samples[::14]
        for name, fill in {"ours": ours, "PyPatchMatch": patchmatch, "Telea": telea}.items():
            error, ratio, pooled = margin_quality(sample, fill)
            figures = f"colour error {error:.1f}, texture {ratio:.2f} (pooled {pooled:.2f})"
            report(f"margins of {len(sample)} photos, {name}", figures)


if __name__ == "__main__":
    main()
