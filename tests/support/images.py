"""Image files for the photo tests."""

import struct
import zlib
from base64 import b64decode, b64encode
from functools import cache
from io import BytesIO
from random import Random

from PIL import ExifTags, Image


def encode_image(image, format="JPEG", **options):
    image.save(buffer := BytesIO(), format, **options)
    return buffer.getvalue()


def decode_image(data):
    return Image.open(BytesIO(data))


def create_image(color="red", size=(64, 48), format="JPEG"):
    """Return an encoded image of one solid `color`."""
    return encode_image(Image.new("RGB", size, color), format)


@cache
def create_phone_photo():
    """Return a 12-megapixel JPEG of about 8 MB, with GPS data and an EXIF rotation.

    After the rotation is applied, its top edge is red.
    """
    size = (4032, 3024)
    image = Image.frombytes("L", size, Random(1).randbytes(size[0] * size[1])).convert("RGB")
    image.paste("red", (0, 0, 400, 3024))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "Private"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (52.0, 31.0, 12.0)}
    return encode_image(image, quality=86, exif=exif, comment="Private", xmp=b"Private")


def create_png_with_declared_size(width, height):
    """Return a tiny PNG whose header declares `width` and `height`."""
    png = create_image(format="PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def build_data_url(data):
    return f"data:image/jpeg;base64,{b64encode(data).decode()}"


def get_request_images(request):
    """Return the decoded images in a `request` that FakeClaude received."""
    return [
        decode_image(b64decode(block["source"]["data"]))
        for message in request.messages
        for block in message["content"]
        if block["type"] == "image"
    ]
