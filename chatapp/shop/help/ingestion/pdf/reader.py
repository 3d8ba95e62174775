"""Converts a PDF to HTML, and reports the pages that cannot be read."""

import itertools
import re
from collections import defaultdict
from contextlib import closing

import pypdfium2
from pypdfium2 import raw

from chatapp.shop.help.article import DocumentReadError
from chatapp.shop.help.ingestion.pdf.layout import Block, append_rows, build_blocks
from chatapp.shop.help.ingestion.pdf.page import (
    Table,
    extract_glyphs,
    extract_rules,
    measure_image_coverage,
)

_SCAN_REASON = "an image was not read; a scan needs text recognition first"
_FONT_REASON = "not read, because a font does not map its characters to Unicode"
_PAGE_NUMBER = re.compile(r"\W*(page )?\d+( ?(/|of) ?\d+)?\W*", re.I)
_MAX_STAMP_LENGTH = 150  # A scan may have this much text, such as a header or a page number.


def read_pdf(data: bytes) -> tuple[str, str, tuple[str, ...]]:
    """Return the title, the text as HTML, and a description of the pages that were not read."""
    blocks: list[Block] = []
    page_numbers_by_reason = defaultdict(list)
    with closing(_open_document(data)) as document:
        title = document.get_metadata_value("Title")
        for index in range(len(document)):
            with closing(document[index]) as page:
                page_blocks, reason = _read_page(page)
            _append_page(blocks, page_blocks)
            if reason:
                page_numbers_by_reason[reason].append(index + 1)
    omissions = tuple(
        f"{_format_pages(numbers)}: {reason}" for reason, numbers in page_numbers_by_reason.items()
    )
    if not blocks:
        raise DocumentReadError("; ".join(omissions) or "it has no text; is it a scan?")
    return title, "".join(map(_render_block, blocks)), omissions


def _open_document(data: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            raise DocumentReadError("it needs a password") from None
        raise


def _read_page(page: pypdfium2.PdfPage) -> tuple[list[Block], str | None]:
    """Return the blocks of `page`, and the reason if its content is missing from them."""
    glyphs_by_angle = extract_glyphs(page)
    text = "".join(glyph.text for glyphs in glyphs_by_angle.values() for glyph in glyphs)
    if text.count("\ufffd") > len(text) / 10:
        return [], _FONT_REASON
    blocks = [
        block
        for angle, glyphs in glyphs_by_angle.items()
        for block in build_blocks(glyphs, extract_rules(page, angle))
    ]
    if not text:  # Text that was converted to outlines is unreadable too.
        is_blank = raw.FPDFPage_CountObjects(page) < 10 and not measure_image_coverage(page)
        return [], None if is_blank else _SCAN_REASON
    is_scan = len(text) < _MAX_STAMP_LENGTH and measure_image_coverage(page) > 0.5
    return blocks, _SCAN_REASON if is_scan else None


def _append_page(blocks: list[Block], page_blocks: list[Block]) -> None:
    """Extend `blocks`, joining the parts of a table that continues across the page break."""
    previous = next((block for block in blocks[:-3:-1] if not _is_page_number(block)), None)
    first = next((block for block in page_blocks if not _is_page_number(block)), None)
    if isinstance(previous, Table) and isinstance(first, Table) and append_rows(previous, first):
        page_blocks.remove(first)
    blocks += page_blocks


def _is_page_number(block: Block) -> bool:
    return isinstance(block, str) and bool(_PAGE_NUMBER.fullmatch(block))


def _render_block(block: Block) -> str:
    if isinstance(block, str):
        return "".join(f"<p>{text}</p>" for text in block.split("\n\n")).replace("\n", "<br>")
    rows = ("".join(f"<td>{cell}</td>" for cell in row) for row in block.rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _format_pages(numbers: list[int]) -> str:
    """Format ascending page `numbers` as "page 2" or "pages 2-4, 7"."""
    ranges = []
    for _, group in itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        first, *others = (number for _, number in group)
        ranges.append(f"{first}-{others[-1]}" if others else str(first))
    return f"{'pages' if len(numbers) > 1 else 'page'} {', '.join(ranges)}"
