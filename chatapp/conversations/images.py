"""Converts an uploaded image to small, upright sRGB JPEGs without metadata.

Also the entry point of the child process that decodes what a worker must not: a file that needs
hundreds of megabytes, and HEIC, whose decoder's wheels are under the GPL.
"""

import math
import sys
from contextlib import suppress
from io import BytesIO

import msgspec
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

INPUT_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF")
# The API would downscale anything larger, and this size stays within `TOKENS_PER_PHOTO`.
MAX_OUTPUT_PIXELS, MAX_OUTPUT_SIDE = 1_150_000, 1_568
MAX_SLICE_ASPECT = 2.6  # A taller image would become under 600 pixels wide.
SLICE_OVERLAP = 0.05  # A share of the width, so that a line of text is whole in one slice.
# A baseline JPEG can be decoded at a reduced scale. Other files need memory for every pixel.
MAX_BASELINE_JPEG_PIXELS, MAX_INPUT_PIXELS, MAX_WORKER_PIXELS = 65_000_000, 25_000_000, 4_000_000
MAX_INPUT_SIDE = 65_535
MAX_SCANS, START_OF_SCAN = 100, b"\xff\xda"  # Each scan is another pass over the whole image.
HEIF_BOX_TYPE = b"ftyp"


class Conversion(msgspec.Struct):
    jpegs: list[bytes] = []
    error_code: str | None = None


def convert_image(file: bytes, max_slices: int, *, in_worker: bool) -> Conversion | None:
    """Convert `file`. With `in_worker`, return None if the child process has to do that."""
    try:
        with _open_image(file, in_worker) as image:
            is_progressive = image.info.get("progressive")
            is_scalable = image.format in ("JPEG", "MPO") and not is_progressive
            pixel_count = image.width * image.height
            if pixel_count > (MAX_BASELINE_JPEG_PIXELS if is_scalable else MAX_INPUT_PIXELS):
                return Conversion(error_code="photo_too_large")
            has_excess_scans = is_progressive and file.count(START_OF_SCAN) > MAX_SCANS
            if has_excess_scans or max(image.size) > MAX_INPUT_SIDE:
                return Conversion(error_code="bad_photo")
            if in_worker and not is_scalable and pixel_count > MAX_WORKER_PIXELS:
                return None
            return Conversion(_encode_slices(image, max_slices))
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        return Conversion(error_code="photo_too_large")
    except Exception:  # Pillow's decoders raise many exception types for a corrupt file.
        is_heif = file[4:8] == HEIF_BOX_TYPE
        return None if in_worker and is_heif else Conversion(error_code="bad_photo")


def _open_image(file: bytes, in_worker: bool) -> Image.Image:
    try:
        return Image.open(BytesIO(file), formats=INPUT_FORMATS)
    except UnidentifiedImageError:
        if in_worker:
            raise
    from pillow_heif import HeifImageFile

    return HeifImageFile(BytesIO(file))  # type: ignore[no-untyped-call]


def _encode_slices(image: Image.Image, max_slices: int) -> list[bytes]:
    is_rotated = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    width, height = image.size[::-1] if is_rotated else image.size
    slice_count = min(math.ceil(height / width / MAX_SLICE_ASPECT), max_slices)
    overlap = width * SLICE_OVERLAP
    slice_height = (height + overlap * (slice_count - 1)) / slice_count
    area_scale = math.sqrt(MAX_OUTPUT_PIXELS / (width * slice_height))
    scale = min(1, MAX_OUTPUT_SIDE / max(width, slice_height), area_scale)
    if height <= MAX_OUTPUT_SIDE and scale == 1:  # It fits as it is.
        slice_count, slice_height = 1, height

    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    image.draft(None, size)
    resized = _expand_pixels(image).resize(size, reducing_gap=2)
    resized.info["exif"] = image.getexif().tobytes()
    output = _convert_to_srgb(ImageOps.exif_transpose(resized), image.info.get("icc_profile"))
    rows = max(round(slice_height * scale), 1)
    stride = (output.height - rows) / max(slice_count - 1, 1)
    tops = (round(index * stride) for index in range(slice_count))
    return [_encode_jpeg(output.crop((0, top, output.width, top + rows))) for top in tops]


def _expand_pixels(image: Image.Image) -> Image.Image:
    """Return `image` in a mode that can be resampled, and that its color profile describes."""
    if image.mode == "I;16":  # `convert` would clip 16-bit greys to white.
        image = image.point(lambda grey: grey / 256)
    mode = image.mode if image.mode in ("L", "CMYK") else "RGB"
    mode = "RGBA" if image.has_transparency_data else mode
    return image if image.mode == mode else image.convert(mode)


def _convert_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        mode, srgb = "RGBA" if image.mode == "RGBA" else "RGB", ImageCms.createProfile("sRGB")
        with suppress(ImageCms.PyCMSError):  # Browsers also ignore an invalid profile.
            return (
                ImageCms.profileToProfile(image, BytesIO(profile), srgb, outputMode=mode) or image
            )
    return image


def _encode_jpeg(image: Image.Image) -> bytes:
    # A new image has no metadata, and gives transparent pixels a white background.
    output, jpeg = Image.new("RGB", image.size, "white"), BytesIO()
    output.paste(image, mask=image if image.mode == "RGBA" else None)
    output.save(jpeg, "JPEG", quality=82)
    return jpeg.getvalue()


if __name__ == "__main__":
    conversion = convert_image(sys.stdin.buffer.read(), int(sys.argv[1]), in_worker=False)
    sys.stdout.buffer.write(msgspec.msgpack.encode(conversion))
