"""Photos, as a bank keeps them: small upright JPEGs with no metadata."""

import io
import warnings
from pathlib import Path

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.paths import file_size

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
SIDE = 512  # pixels


def small_photo(photo: Path | bytes) -> bytes:
    """Re-encode an image file, or its bytes. The limits are checked before any pixel is decoded."""
    from PIL import Image, ImageOps

    called, size = ("The photo", len(photo)) if isinstance(photo, bytes) else (photo, file_size(photo))
    too_large = UserError(
        f"{called} is too large: the limits are {limits.IMAGE_BYTES // 2**20} MB and "
        f"{limits.IMAGE_PIXELS // 10**6} megapixels. Scale it down."
    )
    if size > limits.IMAGE_BYTES:
        raise too_large
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(photo) if isinstance(photo, bytes) else photo, formats=FORMATS)
        with image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (2 * SIDE, 2 * SIDE))
            ImageOps.exif_transpose(image, in_place=True)
            scale = min(1, SIDE / max(image.size))
            small = max(1, round(image.width * scale)), max(1, round(image.height * scale))  # no side shrinks to 0
            upright = image.resize(small, reducing_gap=2).convert("RGBA")
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError):  # Pillow's ways to say that a file is damaged
        raise UserError(f"{called} is not an image that can be read. Save it as JPEG or PNG.") from None
    flat = Image.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright)
    flat.save(encoded := io.BytesIO(), "JPEG", quality=88)
    return encoded.getvalue()
