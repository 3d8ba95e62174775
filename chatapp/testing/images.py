"""Validation and token counting for image blocks."""

from base64 import b64decode
from collections.abc import Iterator
from functools import lru_cache
from io import BytesIO
from math import ceil

# The demo runs on the fake, and should load Pillow only if it receives an image.
lazy from PIL import Image

from .request import Json

MEDIA_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
MAX_ENCODED_BYTES = 10 * 1024 * 1024
MAX_IMAGES = 100
MAX_SIDE_PIXELS = 8_000
# A request with more than MAX_FULL_SIZE_IMAGES images has the lower size limit.
MAX_FULL_SIZE_IMAGES = 20
MAX_REDUCED_SIDE_PIXELS = 2_000
PATCH_SIDE_PIXELS = 28


def find_images(items: list[Json], path: str = "messages") -> Iterator[tuple[str, Json]]:
    """Yield the path and `source` of each image in `items`, a list of messages or of blocks."""
    for index, item in enumerate(items):
        if item.get("type") == "image":
            yield f"{path}.{index}.image.source", item["source"]
        elif isinstance(item.get("content"), list):
            yield from find_images(item["content"], f"{path}.{index}.content")


def find_image_errors(messages: list[Json]) -> Iterator[str]:
    """Yield an error message for each invalid image. URL and file sources are not fetched."""
    images = list(find_images(messages))
    if len(images) > MAX_IMAGES:
        yield f"messages: a request may have at most {MAX_IMAGES} images"
    is_reduced = len(images) > MAX_FULL_SIZE_IMAGES
    max_side_pixels = MAX_REDUCED_SIDE_PIXELS if is_reduced else MAX_SIDE_PIXELS
    for path, source in images:
        if source["type"] == "base64" and (error := _find_source_error(source, max_side_pixels)):
            yield f"{path}.base64: {error}"


def count_tokens(source: Json) -> int:
    """Count one token per square patch. The API's downscaling of large images is not simulated."""
    if source["type"] != "base64":
        return 0
    _, width, height = _decode_image(source["data"])
    return ceil(width / PATCH_SIDE_PIXELS) * ceil(height / PATCH_SIDE_PIXELS)


def _find_source_error(source: Json, max_side_pixels: int) -> str | None:
    if source["media_type"] not in MEDIA_TYPES:
        return f"the media_type must be one of {', '.join(MEDIA_TYPES)}"
    if len(source["data"]) > MAX_ENCODED_BYTES:
        return f"the image exceeds {MAX_ENCODED_BYTES} bytes"
    try:
        media_type, width, height = _decode_image(source["data"])
    except ValueError:
        return "could not process the image"
    if media_type != source["media_type"]:
        return f"the image is {media_type}, not {source['media_type']}"
    if max(width, height) > max_side_pixels:
        return f"a side of the image exceeds {max_side_pixels} pixels"
    return None


@lru_cache(maxsize=32)  # Every later turn of a conversation resends the same images.
def _decode_image(data: str) -> tuple[str | None, int, int]:
    """Return the media type, width and height. Raise `ValueError` if `data` does not decode."""
    try:
        with Image.open(BytesIO(b64decode(data, validate=True))) as image:
            image.load()
            return image.get_format_mimetype(), image.width, image.height
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(error) from None
