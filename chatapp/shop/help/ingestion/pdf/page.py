"""Extracts the glyphs and ruling lines of a page from PDFium. The y axis points up."""

import ctypes
import itertools
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import pypdfium2
from msgspec import Struct
from pypdfium2 import raw

MAX_RULE_WIDTH = 3.0  # In points, as are all lengths.
# Word maps the bullets, ticks and crosses of Symbol and Wingdings to private-use code points.
_SYMBOLS = frozendict({0xF0B7: "•", 0xF0A7: "•", 0xF0D8: "•", 0xF0FC: "✓", 0xF0FB: "✗"})


class Box(Struct, gc=False):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def center_x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def center_y(self) -> float:
        return (self.bottom + self.top) / 2

    def overlaps_horizontally(self, other: Box) -> bool:
        return self.left < other.right and other.left < self.right


class Table(Struct):
    columns: list[Box]  # Only their horizontal extent is meaningful.
    rows: list[list[str]]  # The HTML of each cell.


class Glyph(Box):
    """A visible character. Its box extends one font size up from the baseline."""

    text: str
    space_x: float | None  # The position of a space character that precedes it in the PDF.
    follows_gap: bool  # A space precedes it, either in the PDF or as inferred from a gap.

    @property
    def size(self) -> float:
        return self.top - self.bottom


def extract_glyphs(page: pypdfium2.PdfPage) -> dict[int, list[Glyph]]:
    """Return the glyphs in content order, rotated upright, by their angle in degrees."""
    text_page = page.get_textpage()
    handle = text_page.raw
    glyphs_by_angle: dict[int, list[Glyph]] = defaultdict(list)
    rect, matrix = raw.FS_RECTF(), raw.FS_MATRIX()
    x, y = ctypes.c_double(), ctypes.c_double()
    space_x, follows_gap = None, False
    for index in range(text_page.count_chars()):
        text = _get_character(handle, index)
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        raw.FPDFText_GetLooseCharBox(handle, index, rect)
        if text.isspace():
            if rect.right > rect.left:  # A space that PDFium inferred has no width.
                space_x = x.value
            follows_gap |= text not in "\r\n" or space_x is not None
            continue
        raw.FPDFText_GetMatrix(handle, index, matrix)
        size = abs(raw.FPDFText_GetFontSize(handle, index)) * math.hypot(matrix.c, matrix.d)
        angle = round(math.degrees(math.atan2(matrix.b, matrix.a)) / 15) * 15 % 360
        left, right, baseline = rect.left, rect.right, y.value
        if angle:
            box = _rotate_box(Box(left, rect.bottom, right, rect.top), angle)
            left, right = box.left, box.right
            baseline = _rotate_point(x.value, y.value, angle)[1]
        top = baseline + (size or rect.top - rect.bottom)
        glyph = Glyph(left, baseline, right, top, text, space_x, follows_gap)
        glyphs_by_angle[angle].append(glyph)
        space_x, follows_gap = None, False
    return glyphs_by_angle


def _get_character(handle: object, index: int) -> str:
    """Return the character at `index`, or U+FFFD if its font does not map it to Unicode."""
    code_point = raw.FPDFText_GetUnicode(handle, index)
    if code_point in _SYMBOLS:
        return _SYMBOLS[code_point]
    if code_point in (0x02, 0xAD, 0xFFFE) and raw.FPDFText_IsHyphen(handle, index):
        return "-"
    if code_point > 0x10FFFF or raw.FPDFText_HasUnicodeMapError(handle, index):
        return " " if code_point == 0x20 else "\ufffd"
    text = chr(code_point)
    return "\ufffd" if unicodedata.category(text) in ("Co", "Cc") and not text.isspace() else text


def _rotate_point(x: float, y: float, angle: int) -> tuple[float, float]:
    sine, cosine = math.sin(math.radians(angle)), math.cos(math.radians(angle))
    return x * cosine + y * sine, y * cosine - x * sine


def _rotate_box(box: Box, angle: int) -> Box:
    corners = (box.left, box.bottom), (box.right, box.top)
    return _enclose_points([_rotate_point(x, y, angle) for x, y in corners])


def _enclose_points(points: list[tuple[float, float]]) -> Box:
    xs, ys = zip(*points, strict=True)
    return Box(min(xs), min(ys), max(xs), max(ys))


def extract_rules(page: pypdfium2.PdfPage, angle: int) -> list[Box]:
    """Return the horizontal and vertical lines, in the coordinates of the glyphs at `angle`."""
    boxes = []
    fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
    for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH]):
        raw.FPDFPath_GetDrawMode(path, fill_mode, is_stroked)
        for points in _extract_subpaths(path):
            if is_stroked.value:
                boxes += [_enclose_points([*pair]) for pair in itertools.pairwise(points)]
            else:
                boxes.append(_enclose_points(points))
    return [
        _rotate_box(box, angle)
        for box in boxes
        if (box.right - box.left <= MAX_RULE_WIDTH) != (box.top - box.bottom <= MAX_RULE_WIDTH)
    ]


def _extract_subpaths(path: pypdfium2.PdfObject) -> Iterator[list[tuple[float, float]]]:
    matrix = _get_page_matrix(path)
    x, y = ctypes.c_float(), ctypes.c_float()
    points: list[tuple[float, float]] = []
    for index in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        if points and raw.FPDFPathSegment_GetType(segment) != raw.FPDF_SEGMENT_LINETO:
            yield points
            points = []
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        points.append(matrix.on_point(x.value, y.value))
    if points:
        yield points


def _get_page_matrix(page_object: pypdfium2.PdfObject) -> pypdfium2.PdfMatrix:
    """Return the transform from the space of `page_object`, through its forms, to the page."""
    matrix = page_object.get_matrix()
    while page_object := page_object.container:
        matrix = matrix.multiply(page_object.get_matrix())
    return matrix


def measure_image_coverage(page: pypdfium2.PdfPage) -> float:
    """Return the area of the page's images, as a fraction of the page's."""
    matrices = map(_get_page_matrix, page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum(abs(matrix.a * matrix.d - matrix.b * matrix.c) for matrix in matrices)
    return float(area / math.prod(page.get_size()))
