"""What the HTML pages share: templates that escape all text, and pictures held in the page."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from fddb360_datasets.errors import counted


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("fddb360_datasets.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["rate"] = lambda rate: "–" if rate is None else f"{rate:.4f}"
    environment.filters["score"] = lambda score: "–" if score is None else f"{score:.4g}"
    environment.filters["counted"] = counted
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template(template).render(values)


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def chart(draw: Callable[..., None], *args: Any, legend: bool = True, **kwargs: Any) -> str:
    """Call `draw` on new axes, and return the picture as a data URI."""
    figure = Figure(figsize=(4.2, 3.5), layout="constrained")
    draw(ax := figure.subplots(), *args, **kwargs)
    if not legend and (drawn := ax.get_legend()):
        drawn.remove()
    picture = io.BytesIO()
    # Text stays text, so the browser's fonts supply the letters that Matplotlib's lacks.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fddb360"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(picture, format="svg", dpi=200, metadata=metadata)
    return data_uri("image/svg+xml", picture.getvalue())
