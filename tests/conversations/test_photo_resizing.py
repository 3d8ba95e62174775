"""Validating, resizing and re-encoding uploaded images."""

import subprocess
import sys
from contextlib import suppress
from math import ceil
from random import Random

import pytest
from PIL import Image, ImageCms

from chatapp.conversations.photos import convert_photo
from chatapp.errors import RequestError
from chatapp.llm.prompt import TOKENS_PER_PHOTO
from tests.support.images import (
    build_data_url,
    create_image,
    create_phone_photo,
    create_png_with_declared_size,
    decode_image,
    encode_image,
    get_request_images,
)


def convert_to_jpeg(file):
    [jpeg] = convert_photo(file, max_slices=1)
    return jpeg


def test_phone_photo_is_rotated_and_downscaled():
    image = decode_image(convert_to_jpeg(create_phone_photo()))
    assert image.size == (929, 1238)
    assert image.getpixel((460, 20)) == pytest.approx((255, 0, 0), abs=5)


def test_metadata_is_stripped():
    jpeg = convert_to_jpeg(create_phone_photo())
    assert not decode_image(jpeg).getexif() and b"Private" not in jpeg


@pytest.mark.parametrize("size", [(1, 1), (1100, 1100), (1570, 760), (9000, 2), (3, 4000)])
def test_resized_image_fits_token_estimate(size):
    width, height = decode_image(convert_to_jpeg(create_image(size=size))).size
    assert ceil(width / 28) * ceil(height / 28) <= TOKENS_PER_PHOTO and max(width, height) <= 1568


@pytest.mark.parametrize(
    ("mode", "color", "format", "expected_rgb"),
    [
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("LA", (0, 255), "PNG", (0, 0, 0)),
        ("I;16", 32768, "PNG", (128, 128, 128)),
        ("1", 1, "PNG", (255, 255, 255)),
        ("RGB", "blue", "GIF", (0, 0, 255)),
        ("RGB", "blue", "WEBP", (0, 0, 255)),
        ("RGB", "blue", "AVIF", (0, 0, 255)),
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
    ],
)
def test_conversion_to_jpeg_preserves_color(mode, color, format, expected_rgb):
    image = decode_image(convert_to_jpeg(encode_image(Image.new(mode, (20, 20), color), format)))
    assert image.format == "JPEG" and image.getpixel((9, 9)) == pytest.approx(expected_rgb, abs=5)


def create_jpeg_with_many_scans():
    jpeg = encode_image(Image.new("L", (64, 64)), progressive=True)
    return jpeg[:-2] + jpeg[jpeg.rindex(b"\xff\xda") : -2] * 200 + jpeg[-2:]


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"<svg xmlns='http://www.w3.org/2000/svg'/>", id="svg"),
        pytest.param(create_image(format="TIFF"), id="tiff"),
        pytest.param(create_image(size=(600, 600))[:2000], id="truncated"),
        pytest.param(create_png_with_declared_size(1, 20_000_000), id="one column"),
        pytest.param(b"\0\0\0\x18ftypheic" + bytes(40), id="corrupt heic"),
        pytest.param(create_jpeg_with_many_scans(), id="many scans"),
    ],
)
def test_unsupported_or_malformed_image_is_rejected(data):
    with pytest.raises(RequestError, match="bad_photo"):
        convert_to_jpeg(data)


@pytest.mark.parametrize(("width", "height"), [(6_000, 6_000), (11_000, 11_000), (60_000, 60_000)])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_oversized_dimensions_are_rejected(width, height):
    with pytest.raises(RequestError, match="photo_too_large"):
        convert_to_jpeg(create_png_with_declared_size(width, height))


@pytest.mark.filterwarnings("ignore")
def test_corrupted_image_is_converted_or_rejected():
    rng = Random(7)
    for format in ("JPEG", "PNG", "WEBP", "GIF") * 40:
        data = bytearray(create_image(format=format))
        data[rng.randrange(len(data))] = rng.randrange(256)
        with suppress(RequestError):
            assert decode_image(convert_to_jpeg(bytes(data))).format == "JPEG"


def test_heic_is_decoded_outside_the_worker():
    script = (
        "import sys, pillow_heif; from PIL import Image; "
        "pillow_heif.from_pillow(Image.new('RGB', (64, 48), 'blue')).save(sys.stdout.buffer)"
    )
    image = decode_image(convert_to_jpeg(subprocess.check_output([sys.executable, "-c", script])))
    assert image.size == (64, 48) and image.getpixel((9, 9)) == pytest.approx((0, 0, 255), abs=8)
    assert "pillow_heif" not in sys.modules


def test_large_webp_is_decoded_outside_the_worker(monkeypatch):
    file = create_image(size=(2400, 1800), format="WEBP")
    monkeypatch.delattr("chatapp.conversations.images._encode_slices")
    assert decode_image(convert_to_jpeg(file)).size == (1238, 929)


def create_profile_with_swapped_red_and_blue():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")


@pytest.mark.parametrize(
    ("mode", "format"), [("RGB", "JPEG"), ("RGBA", "PNG"), ("P", "PNG"), ("RGB", "WEBP")]
)
def test_color_profile_is_applied(mode, format):
    profile = create_profile_with_swapped_red_and_blue()
    file = encode_image(
        Image.new("RGB", (20, 20), "red").convert(mode), format, icc_profile=profile
    )
    assert decode_image(convert_to_jpeg(file)).getpixel((9, 9)) == pytest.approx((0, 0, 255), abs=8)


def test_invalid_color_profile_is_ignored():
    file = encode_image(Image.new("RGB", (20, 20), "red"), "PNG", icc_profile=b"invalid")
    assert decode_image(convert_to_jpeg(file)).getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=5)


@pytest.mark.parametrize(
    ("size", "expected_count"),
    [((1170, 2532), 1), ((200, 1500), 1), ((1170, 12_000), 4), ((1080, 21_000), 8)],
)
def test_long_screenshot_is_sliced_from_top_to_bottom(size, expected_count):
    gradient = Image.linear_gradient("L").resize(size)
    slices = list(map(decode_image, convert_photo(encode_image(gradient, "PNG"), max_slices=8)))
    assert len(slices) == expected_count
    assert all(image.width >= min(size[0], 590) and image.height <= 1568 for image in slices)
    tops = [image.getpixel((0, 0))[0] for image in slices]
    bottoms = [image.getpixel((0, image.height - 1))[0] for image in slices]
    assert tops[0] < 3 and bottoms[-1] > 252
    assert all(top <= bottom for top, bottom in zip(tops[1:], bottoms, strict=False))


def test_slices_of_all_files_share_one_limit(customer, claude):
    claude.reply("I see.")
    assert customer.ask(photos=[build_data_url(create_image(size=(300, 9000)))] * 4).done
    assert len(get_request_images(claude.requests[0])) == 8
