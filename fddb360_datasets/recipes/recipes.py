"""Choosing a conversion's recipe, and reading one back."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.recipes.camera_recipe import CameraRecipe
from fddb360_datasets.recipes.patch_recipe import PatchRecipe


def recipe_for(camera: Camera | None, views: int = 1) -> CameraRecipe | PatchRecipe:
    """The recipe that fills this camera's frames or, with no camera, the paper's."""
    if not isinstance(views, Integral) or not 1 <= views <= limits.VIEWS:
        raise Fddb360Error(
            f"{argument('views')} cannot be {views!r:.80}",
            f"Give a whole number from 1 to {limits.VIEWS:,}.",
        )
    return PatchRecipe(int(views)) if camera is None else CameraRecipe(camera, int(views))


def recipe_from_dict(values: Mapping[str, Any]) -> CameraRecipe | PatchRecipe:
    """The recipe that `to_dict` described."""
    name, camera = values.get("name"), values.get("camera")
    if name == CameraRecipe.name and isinstance(camera, Mapping):
        return recipe_for(Camera.from_dict(camera), values.get("views", 1))
    if name == PatchRecipe.name:
        return recipe_for(None, values.get("views", 1))
    raise Fddb360Error(
        f"{values!r:.80} is neither the paper's recipe nor one with a camera",
        "If a later release wrote it, upgrade fddb360-datasets.",
    )
