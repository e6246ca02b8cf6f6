"""Checking an image file, and telling whether two show the same thing."""

from __future__ import annotations

import hashlib
import io
import struct
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from qunyou.features.stickers import reasons
from qunyou.features.stickers.shelf import Suffix
from qunyou.images import FORMATS, BadImage, for_model
from qunyou.web import MEGABYTE

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

LEAST_BYTES, MOST_BYTES = 1024, 5 * MEGABYTE
SHORTEST_SIDE, LONGEST_SIDE, MOST_ASPECT = 96, 1500, 3
MOST_FRAMES, MOST_PIXELS_IN_ALL = 1000, 200_000_000
STILLS, STILL_SIDE = 3, 512
# Out of 255. Resizing and recompressing stay under these; another caption doesn't.
SKETCH_TOLERANCE = 16
# Mode, cells a side, tolerance. Compression blurs colour far more than brightness.
GRIDS = (("L", 32, 24), ("RGB", 8, 16))
_SUFFIXES: dict[str, Suffix] = {"PNG": "png", "GIF": "gif", "WEBP": "webp", "BMP": "bmp"}


@dataclass(frozen=True)
class Picture:
    data: bytes
    hash: str
    suffix: Suffix
    # The one frame, or some from across an animation, on white.
    stills: list[Image]

    @cached_property
    def sketch(self) -> str:
        """Its brightness on a 4×4 grid: it rules out most others without their files."""
        return _shrunk(self.stills[0], 4).convert("L").tobytes().hex()

    def may_be(self, sketch: str) -> bool:
        try:
            pairs = list(zip(bytes.fromhex(sketch), bytes.fromhex(self.sketch), strict=True))
        except ValueError:
            return False
        return all(abs(theirs - ours) <= SKETCH_TOLERANCE for theirs, ours in pairs)

    def looks_like(self, other: Picture) -> bool:
        """By the worst cell, not the average: stickers often differ only in their caption."""
        return len(self.stills) == len(other.stills) and all(
            _worst_cell(ours, theirs, mode, cells) <= tolerance
            for ours, theirs in zip(self.stills, other.stills, strict=True)
            for mode, cells, tolerance in GRIDS
        )

    def for_model(self) -> list[str]:
        urls = []
        for still in self.stills:
            still.save(encoded := io.BytesIO(), "BMP")
            urls.append(for_model(encoded.getvalue()))
        return urls


def hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def check_size(size: int) -> None:
    if not LEAST_BYTES <= size <= MOST_BYTES:
        raise BadImage(reasons.BAD_SIZE(size=f"{size:,}"))


def inspect(data: bytes) -> Picture:
    """Raise BadImage, with one of `reasons`, if it can't be a sticker."""
    from PIL import Image, UnidentifiedImageError

    check_size(len(data))
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=FORMATS)
        with image:
            suffix = _SUFFIXES.get(image.format or "", "jpg")
            return Picture(data, hash_of(data), suffix, _stills(image))
    except BadImage:
        raise
    except UnidentifiedImageError:
        raise BadImage(reasons.NOT_AN_IMAGE()) from None
    except Image.DecompressionBombError:
        raise BadImage(reasons.BAD_SIDES(sides="10,000+")) from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError, struct.error):
        raise BadImage(reasons.DAMAGED()) from None


def _stills(image: ImageFile) -> list[Image]:
    _check_sides(image)
    # A camera's JPEG may hold further pictures, which are no animation.
    frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    wanted = {(frames - 1) * step // (STILLS - 1) for step in range(STILLS)}
    stills = []
    for number in range(frames):  # All are decoded, since the damage may be in any.
        image.seek(number)
        _check_sides(image)  # A GIF's frame can enlarge it.
        if frames > MOST_FRAMES or frames * image.width * image.height > MOST_PIXELS_IN_ALL:
            raise BadImage(reasons.TOO_LONG())
        image.load()
        stills += [_on_white(image)] if number in wanted else []
    return stills


def _check_sides(image: Image) -> None:
    short, long = sorted(image.size)
    if short < SHORTEST_SIDE or long > LONGEST_SIDE:
        raise BadImage(reasons.BAD_SIDES(sides=f"{image.width}×{image.height}"))
    if long > short * MOST_ASPECT:
        raise BadImage(reasons.TOO_NARROW())


def _on_white(frame: Image) -> Image:
    from PIL import Image

    flat, layer = Image.new("RGB", frame.size, "white"), frame.convert("RGBA")
    flat.paste(layer, mask=layer)
    flat.thumbnail((STILL_SIDE, STILL_SIDE))
    return flat


def _worst_cell(one: Image, other: Image, mode: str, cells: int) -> int:
    from PIL.ImageChops import difference

    return max(difference(*(_shrunk(each, cells).convert(mode) for each in (one, other))).tobytes())


def _shrunk(still: Image, side: int) -> Image:
    from PIL.Image import Resampling

    return still.resize((side, side), Resampling.BILINEAR)
