"""Floor images. An arena embeds the bytes of the image file, so that results don't depend on the file's location."""

import base64
import functools
import io
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from PIL import Image
from pydantic import BeforeValidator

from brinkbot._jit.decorators import jit_inline
from brinkbot.robots.arena.areas import Area

MAX_IMAGE_BYTES = 4_000_000
MAX_IMAGE_PIXELS = 4096 * 4096
_FORMATS = ("PNG", "JPEG", "BMP", "GIF")
_DATA_URI_PREFIX = "data:;base64,"
_LUMA_WEIGHTS = (299, 587, 114)  # Of red, green and blue, in thousandths: ITU-R BT.601, as in ARGoS


def _embed_image(file: object) -> str:
    """Return the contents of the image at the path `file` as a data URI. A data URI is returned unchanged."""
    if not (isinstance(file, str) and file.startswith(_DATA_URI_PREFIX)):
        if not isinstance(file, str | Path) or not os.path.isfile(file):  # noqa: PTH113 (it accepts any string)
            raise ValueError("should be the path of an existing image file")
        try:
            if (byte_count := Path(file).stat().st_size) > MAX_IMAGE_BYTES:
                raise ValueError(f"has {byte_count:,} bytes; the maximum is {MAX_IMAGE_BYTES:,}")
            file = _DATA_URI_PREFIX + base64.b64encode(Path(file).read_bytes()).decode()
        except OSError as error:
            raise ValueError(f"can't read the file: {error.strerror}") from None
    _compute_grey_levels(file)
    return file


def _decode_image(data_uri: str) -> Image.Image:
    """Return the image in `data_uri` as 8-bit RGB. As in ARGoS, transparency is ignored."""
    stream = io.BytesIO(base64.b64decode(data_uri.removeprefix(_DATA_URI_PREFIX)))
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(stream, formats=_FORMATS)
        if image.width * image.height <= MAX_IMAGE_PIXELS:
            if image.mode == "I;16":  # Pillow's conversion would clip the values instead of scaling them.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return image.convert("RGBA").convert("RGB")
        size = f"{image.width:,} × {image.height:,}"
    except Image.DecompressionBombError:
        size = "too many"
    except OSError, SyntaxError, ValueError, EOFError:
        raise ValueError(f"should be an undamaged image in one of the formats {', '.join(_FORMATS)}") from None
    raise ValueError(f"has {size} pixels; the maximum is {MAX_IMAGE_PIXELS:,} in total")


@functools.lru_cache(maxsize=4)
def _compute_grey_levels(data_uri: str) -> np.ndarray:
    """Return the read-only grey levels [row, column] of the image in `data_uri`, from its bottom row upwards."""
    bands = (np.asarray(band)[::-1] for band in _decode_image(data_uri).split())
    luma = np.asarray(sum(band * np.float32(weight) for band, weight in zip(bands, _LUMA_WEIGHTS, strict=True)))
    grey_levels = np.ascontiguousarray(luma / np.float32(255 * sum(_LUMA_WEIGHTS)))
    grey_levels.flags.writeable = False
    return grey_levels


class FloorImage(Area):
    """An image that is stretched over a rectangle, with its top edge at the maximum `y`."""

    file: Annotated[str, BeforeValidator(_embed_image)]  # A path, which validation replaces by the file's contents

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        yield from (("x", self.x), ("y", self.y))

    def decode_image(self) -> Image.Image:
        """Return the pixels as an RGB image."""
        return _decode_image(self.file)


def resolve_image_path(arena_fields: Mapping[str, Any], directory: Path) -> Mapping[str, Any]:
    """Return `arena_fields` with a relative path in `floor_image.file` resolved in `directory`."""
    match arena_fields:
        case {"floor_image": {"file": str(file), **others}} if not file.startswith(_DATA_URI_PREFIX):
            return {**arena_fields, "floor_image": {"file": str(directory / file), **others}}
    return arena_fields


class FloorRaster(NamedTuple):
    """The grey levels of a floor image, for compiled code."""

    left: float
    bottom: float
    columns_per_metre: float
    rows_per_metre: float
    grey_levels: np.ndarray  # [row, column]. It is read-only, so a task that holds it doesn't copy it per arena.


def create_floor_raster(image: FloorImage | None) -> FloorRaster:
    """Return the raster of `image`, which is empty for None."""
    if image is None:
        no_pixels = np.zeros((0, 0), np.float32)
        no_pixels.flags.writeable = False
        return FloorRaster(0.0, 0.0, 0.0, 0.0, no_pixels)
    left, right, bottom, top = image.bounds
    grey_levels = _compute_grey_levels(image.file)
    row_count, column_count = grey_levels.shape
    return FloorRaster(left, bottom, column_count / (right - left), row_count / (top - bottom), grey_levels)


@jit_inline
def get_raster_grey(raster: FloorRaster, default: float, x: float, y: float) -> float:
    """Return the grey level of the pixel of `raster` that contains (`x`, `y`), or `default` outside the raster."""
    row_count, column_count = raster.grey_levels.shape
    if row_count == 0:
        return default
    row, column = (y - raster.bottom) * raster.rows_per_metre, (x - raster.left) * raster.columns_per_metre
    if 0 <= row < row_count and 0 <= column < column_count:
        return float(raster.grey_levels[int(row), int(column)])
    return default
