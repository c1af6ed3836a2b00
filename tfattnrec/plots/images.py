"""Attention over the regions of an item's image."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from tfattnrec.errors import InputError
from tfattnrec.plots.style import INK, Plot, styled
from tfattnrec.plots.text import label, name_of, percent

Picture = str | os.PathLike[str] | Image.Image | np.ndarray
_DARKEST = 0.75


@styled()
def regions(event: Mapping[str, Any], image: Picture, grid: tuple[int, int] | None = None) -> Plot:
    """An event's image, darkened where the model looks less.

    Args:
        event: One of an explanation's `events`, from a model that weighs `components`. Or
            the explanation of a post, which has `regions`.
        image: A local file, a PIL image or an array of pixels.
        grid: The rows and columns of regions. A square number of regions needs none.
    """
    given = isinstance(event, Mapping) and (event.get("components") or event.get("regions"))
    if not given:
        raise InputError(
            "Expected one of an explanation's `events` that has 'components'. Only a model that "
            "weighs the regions of images gives them, and only for items that have some."
        )
    weights = _arranged(np.array(given, float), grid)
    pixels = _pixels(image)
    (rows, columns), (height, width) = weights.shape, pixels.shape[:2]
    plot = Plot(figsize=(5, np.clip(4.9 * height / width, 1.5, 6) + 0.7))
    axes = plot.add_subplot()
    axes.set_axis_off()
    extent = (0, width, height, 0)
    try:
        axes.imshow(pixels, "gray", extent=extent)
    except TypeError as error:
        raise InputError(f"Cannot show the image: {error}") from None
    veil = np.zeros((rows, columns, 4))
    veil[..., 3] = _DARKEST * (1 - np.clip(weights / (weights.max() or 1), 0, 1))
    axes.imshow(veil, extent=extent, interpolation="nearest")
    axes.hlines(np.arange(1, rows) * height / rows, 0, width, "white", linewidth=0.8)
    axes.vlines(np.arange(1, columns) * width / columns, 0, height, "white", linewidth=0.8)
    if max(rows, columns) <= 8:
        tag = {"boxstyle": "round,pad=0.25", "facecolor": "white", "alpha": 0.9, "linewidth": 0}
        for (y, x), weight in np.ndenumerate(weights):
            middle = (x + 0.5) * width / columns, (y + 0.5) * height / rows
            axes.text(*middle, percent(weight), ha="center", va="center", color=INK, bbox=tag)
    name = name_of({"item": "the picture", **event})
    plot.headline(f"Regions of {label(name, 36)}", "Brighter regions get more attention.")
    return plot


def _arranged(weights: np.ndarray, grid: tuple[int, int] | None) -> np.ndarray:
    shape = (math.isqrt(len(weights)),) * 2 if grid is None else grid
    if np.shape(shape) != (2,) or min(shape) < 1 or math.prod(shape) != len(weights):
        raise InputError(
            f"The event has {len(weights)} regions, so `grid` must be (rows, columns) with that "
            f"product, not {grid}."
        )
    return weights.reshape(shape)


def _pixels(image: Picture) -> np.ndarray:
    if isinstance(image, str | os.PathLike):
        if "://" in os.fspath(image):
            raise InputError(f"{image} is not a local file. Download the image first.")
        try:
            with Image.open(os.path.expanduser(image)) as opened:
                return _pixels(opened)
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"Cannot read the image {image}: {error}") from None
    if isinstance(image, Image.Image):
        # Turned upright, as it was when its regions were made.
        image = (ImageOps.exif_transpose(image) or image).convert("RGB")
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise InputError(f"An image has the shape (height, width[, colours]), not {pixels.shape}.")
    return pixels
