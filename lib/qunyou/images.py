"""Pictures made fit to show to a model. Pillow is imported on first use."""

import base64
import io
import threading
import warnings

MOST_PIXELS = 40_000_000
LONGEST_SIDE = 1568
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP")
# One at a time: a small file can take 160 MB to decode.
_decoding = threading.Lock()


class BadImage(ValueError):
    """Not a picture that we can read, or too large to decode."""


def for_model(data: bytes, longest_side: int = LONGEST_SIDE) -> str:
    """A data URL of the picture as a JPEG of bounded size; of an animation, its first frame."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # Our own limit is lower.
    try:
        with _decoding, Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise BadImage(f"it is {image.width}×{image.height} pixels")
            if image.has_transparency_data and image.width * image.height > MOST_PIXELS / 2:
                # Any smoother way would first copy it whole.
                image.thumbnail((longest_side * 2, longest_side * 2), Image.Resampling.NEAREST)
            image.thumbnail((longest_side, longest_side))
            upright = ImageOps.exif_transpose(image).convert("RGBA")
    except UnidentifiedImageError as error:
        raise BadImage(f"unreadable picture: it is none of {', '.join(FORMATS)}") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise BadImage(f"unreadable picture: {error}") from error
    flat = Image.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright)
    encoded = io.BytesIO()
    flat.save(encoded, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
