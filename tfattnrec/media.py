"""A table of components for ACF, from a folder of images or videos and a pretrained network."""

import itertools
import logging
import math
from pathlib import Path

import av
import numpy as np
import pandas as pd
import transformers
from PIL import Image, ImageOps
from tqdm.auto import tqdm

from tfattnrec.backend import tf
from tfattnrec.data.components import MAX_COMPONENTS
from tfattnrec.data.pretrained_networks import load_network
from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike, local_path
from tfattnrec.values import as_id

log = logging.getLogger(__name__)

IMAGES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
VIDEOS = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".webm"}
VECTORS_TO_FIT = 20_000
"""The principal axes are fitted to the first files, until those give this many components."""


def components(
    folder: PathLike,
    network: PathLike,
    *,
    grid: int = 3,
    frames: int = 8,
    width: int = 64,
    item: str = "item_id",
) -> pd.DataFrame:
    """One row for each region of an image or frame of a video, in the form that `items` takes.

    Args:
        folder: Holds one file for each item, named by the item's id.
        network: A folder with a Hugging Face vision model, or its name on the hub, which is then
            downloaded. Only safetensors weights are read, so no code in it is run.
        grid: An image is cut into `grid` by `grid` regions, listed row by row.
        frames: How many are taken from a video, evenly spaced.
        width: The network's features are reduced to this many principal components.
        item: The name of the id column.
    """
    if min(grid, frames, width) < 1 or max(grid**2, frames) > MAX_COMPONENTS:
        raise InputError(
            f"grid, frames and width must be at least 1, and an item has at most {MAX_COMPONENTS} "
            "components."
        )
    files = _files(folder)
    read = _Network(network)
    progress = tqdm(files.values(), disable=None if log.isEnabledFor(logging.INFO) else True)
    features = (
        read.frames(_frames(path, frames)) if _is_video(path) else read.regions(_image(path), grid)
        for path in progress
    )
    first = list(itertools.islice(features, VECTORS_TO_FIT // max(grid**2, frames)))
    mean, axes = _principal_axes(np.concatenate(first), width)
    reduced = [(vectors - mean) @ axes for vectors in itertools.chain(first, features)]
    table = pd.DataFrame(np.concatenate(reduced)).add_prefix("f")
    table.insert(0, "component", np.concatenate([np.arange(len(each)) for each in reduced]))
    table.insert(0, item, np.repeat(list(files), [len(each) for each in reduced]))
    return table


class _Network:
    def __init__(self, source: PathLike) -> None:
        self._prepare, model = load_network(source, transformers.AutoImageProcessor, use_fast=False)
        self._run = tf.function(
            lambda pixels: model(pixels).last_hidden_state, reduce_retracing=True
        )

    def regions(self, image: Image.Image, grid: int) -> np.ndarray:
        """[grid * grid, F]"""
        pooled = tf.image.resize(self._maps([image]), [grid, grid], "area")
        return pooled.numpy().reshape(grid**2, -1)

    def frames(self, images: list[Image.Image]) -> np.ndarray:
        """[frames, F]"""
        return self._maps(images).mean(axis=(1, 2))

    def _maps(self, images: list[Image.Image]) -> np.ndarray:
        """[B, rows, columns, F]. Pictures are made square, since cropping would lose regions."""
        squares = [image.resize((max(self._prepare.size.values()),) * 2) for image in images]
        pixels = self._prepare(squares, do_resize=False, do_center_crop=False, return_tensors="np")
        states = self._run(tf.constant(pixels["pixel_values"])).numpy()
        if states.ndim == 4:
            return np.moveaxis(states, 1, -1)
        side = math.isqrt(states.shape[1])  # A Transformer's patches follow its class token.
        return states[:, -(side**2) :].reshape(len(images), side, side, -1)


def _files(folder: PathLike) -> dict[str, Path]:
    """By item id."""
    files: dict[str, Path] = {}
    for path in sorted((root := local_path(folder)).rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
        if path.suffix.lower() in IMAGES | VIDEOS and path.is_file() and not is_hidden:
            if (item := as_id(path.stem)) in files:
                raise InputError(f"{files[item]} and {path} are both for the item {item!r}.")
            files[item] = path
    if not files:
        raise InputError(
            f"{folder} holds no file of the types {' '.join(sorted(IMAGES | VIDEOS))}."
        )
    return files


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEOS


def _image(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}") from None


def _frames(path: Path, count: int) -> list[Image.Image]:
    """Not every file states its length, so a first pass counts the frames."""
    try:
        with _open_video(path) as video:
            total = sum(packet.size > 0 for packet in video.demux(video=0))
        wanted = {int((number + 0.5) * total / count) for number in range(count)}
        with _open_video(path) as video:
            images = [f.to_image() for n, f in enumerate(video.decode(video=0)) if n in wanted]
    except (av.FFmpegError, IndexError) as error:
        raise InputError(f"Cannot read the video {path}: {error}") from None
    if not images:
        raise InputError(f"The video {path} has no frames.")
    return images


def _open_video(path: Path) -> av.container.InputContainer:
    # A playlist under a video's name must not make FFmpeg open other files or the network.
    return av.open(str(path.resolve()), options={"format_whitelist": "avi,mov,matroska"})


def _principal_axes(vectors: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean [F], and the directions of the most variance [F, at most width]."""
    mean = vectors.mean(axis=0)
    _, _, axes = np.linalg.svd(vectors - mean, full_matrices=False)
    return mean, axes[:width].T
