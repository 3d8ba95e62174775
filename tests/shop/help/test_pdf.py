"""Reading PDFs, most of which Chromium prints."""

import base64
import io

import pypdfium2
import pytest
from PIL import Image

from chatapp.shop.help.article import DocumentReadError
from chatapp.shop.help.ingestion.formats import build_article, convert_pdf, parse_paragraphs
from chatapp.shop.help.ingestion.pdf.page import Glyph
from chatapp.shop.help.ingestion.pdf.text import build_fragments, render_fragments
from tests.shop.help.support import build_pdf

RULED = "table {border-collapse: collapse} td, th {border: 1px solid}"
TABLE_STYLES = [
    RULED,
    "td, th {border: 1px solid}",
    "",
    "table {border-collapse: collapse} td, th {border-bottom: 1px solid; padding: 6px}",
    "table {width: 100%} th {text-align: left} td + td {text-align: right}",
    "td, th {vertical-align: top; padding: 4px 12px}",
]


@pytest.fixture(scope="module")
def read_printed(browser):
    """Return a function that prints HTML to a PDF, and converts that to an article."""
    page = browser.new_page()

    def read_printed(markup, style=""):
        page.set_content(f"<!doctype html><style>{style}</style>{markup}")
        return convert_pdf("a.pdf", page.pdf(), str)

    yield read_printed
    page.close()


def build_table(rows):
    header, *body = rows
    cells = ["<th>".join(["", *header]), *("<td>".join(["", *row]) for row in body)]
    return f"<table><tr>{'<tr>'.join(cells)}</table>"


def parse_rows(markdown):
    lines = (line for line in markdown.splitlines() if line.startswith("|") and "---" not in line)
    return [[" ".join(cell.split()) for cell in line.split("|")[1:-1]] for line in lines]


@pytest.mark.parametrize("style", TABLE_STYLES)
def test_table_values_stay_under_their_headings(read_printed, style):
    rows = [
        ["Region", "Small box", "Crate"],
        ["Peru", "", "21"],
        ["New Zealand", "21", ""],
        ["Chad", "4", "80"],
    ]
    markdown = read_printed(f"<p>Our fees</p>{build_table(rows)}<p>Tax is extra.", style).markdown
    assert parse_rows(markdown) == rows
    assert markdown.startswith("Our fees\n") and markdown.endswith("\nTax is extra.")


@pytest.mark.parametrize("style", [RULED, "td {padding: 6px}", TABLE_STYLES[-1]])
def test_wrapped_cell_stays_in_its_row(read_printed, style):
    rows = [
        ["Item", "Rule", "Fee"],
        ["Tents", "Dry and<br>clean", "5"],
        ["Skis", "", "a<br>b<br>c"],
    ]
    expected = [[cell.replace("<br>", " ") for cell in row] for row in rows]
    assert parse_rows(read_printed(build_table(rows), style).markdown) == expected


def test_merged_cell_is_repeated(read_printed):
    markup = "<table><tr><td>Fit<td>A<td>B<tr><td rowspan=2>Tall<td>1<td>2<tr><td colspan=2>Free"
    expected = [["Fit", "A", "B"], ["Tall", "1", "2"], ["Tall", "Free", "Free"]]
    assert parse_rows(read_printed(markup, RULED).markdown) == expected


@pytest.mark.parametrize("style", [RULED, ""])
def test_table_continues_across_pages(read_printed, style):
    rows = [["Zone", "Box", "Bag"], *([f"Zone {n}", "", str(n)] for n in range(70))]
    markdown = read_printed(build_table(rows), style).markdown
    assert parse_rows(markdown) == rows and markdown.count("| --- | --- | --- |") == 1


@pytest.mark.parametrize("style", ["p {columns: 2}", "p {columns: 3; text-align: justify}"])
def test_columns_of_prose_are_read_in_order(read_printed, style):
    text = " ".join(f"Sentence {number} describes the warranty." for number in range(40))
    markdown = read_printed(f"<h1>Terms</h1><p>{text}</p><ol><li>One<li>Two</ol>", style).markdown
    assert " ".join(markdown.split()) == f"Terms {text} 1. One 2. Two"


def test_spanning_cells_without_lines_are_repeated(read_printed):
    markup = (
        "<p>Our sizes<table><tr><th rowspan=2>Fit<th colspan=2>Waist size<tr><th>cm<th>in"
        "<tr><td rowspan=2>Slim<td>71<td>28<tr><td>76<td>30"
    )
    assert parse_rows(read_printed(markup, "table {border-spacing: 14px 2px}").markdown) == [
        ["Fit", "Waist size cm", "Waist size in"],
        ["Slim", "71", "28"],
        ["Slim", "76", "30"],
    ]


def test_letter_spaced_lines_are_words(read_printed):
    markdown = read_printed("SHIPPING RATES<br>FROM MAY", "body {letter-spacing: 3px}").markdown
    assert markdown.split() == ["SHIPPING", "RATES", "FROM", "MAY"]


def test_footnote_mark_does_not_join_a_number(read_printed):
    markdown = read_printed("Return it in 60<sup>2</sup> days, for $4<sup>50</sup>.").markdown
    assert markdown == "Return it in 60 ² days, for $4 ⁵⁰."


@pytest.mark.parametrize(
    ("direction", "text"),
    [
        ("rtl", "الشحن مجاني خلال 30 يوما من الطلب."),
        ("rtl", "لا يمكن الإرجاع بعد ١٤ يوما في المتجر"),
        ("rtl", "ניתן להחזיר תוך 21 ימים (ללא עלות) בחנות."),
        ("rtl", "משלוח עם DHL Express עולה 12.50 שקלים, הנחה 10% לחברים"),
        ("rtl", "خلال 14 يومًا، مع خصم 10% بين 3-5 أيام على iPhone 15 فقط"),
        ("ltr", "Our shop is called בית הספר in Hebrew, since 1990."),
    ],
)
def test_bidirectional_line_is_in_reading_order(read_printed, direction, text):
    assert read_printed(f"<p dir={direction}>{text}").markdown == text


@pytest.mark.parametrize("style", [RULED, "td, th {padding: 2px}"])
def test_right_to_left_table_starts_at_the_right(read_printed, style):
    rows = [["ארץ", "מכתב", "חבילה"], ["ספרד", "", "19"], ["יוון", "12", "30"]]
    assert (
        parse_rows(
            read_printed(f"<div dir=rtl><p>דמי משלוח</p>{build_table(rows)}", style).markdown
        )
        == rows
    )


@pytest.mark.parametrize("style", ["", "p {writing-mode: vertical-rl; height: 6em}"])
def test_japanese_is_read_in_either_direction(read_printed, style):
    assert read_printed("<p>長袖と青の西日本限定品", style).markdown == "長袖と青の西日本限定品"


def test_radicals_become_ideographs():
    glyphs = [Glyph(x, 0, x + 1, 1, text, None, False) for x, text in enumerate("⻑⻘⻄⽇⻝⻳")]
    assert render_fragments(build_fragments(glyphs)) == "長青西日食龟"


def test_scanned_pages_are_reported_by_number(read_printed):
    image = io.BytesIO()
    Image.new("L", (8, 10), 128).save(image, "PNG")
    scan = (
        f'<img width=700 src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">'
    )
    pages = ["Cover", scan, f"{scan} 3", "Index", scan]
    article = read_printed(
        "".join(f"<div>{page}</div>" for page in pages), "div {break-after: page}"
    )
    assert "Cover" in article.markdown and "Index" in article.markdown
    [omission] = article.omissions
    assert omission.startswith("pages 2-3, 5: ") and "scan" in omission


def test_text_without_a_unicode_mapping_is_not_passed_on():
    with pytest.raises(DocumentReadError, match=r"page 1: .*Unicode"):
        convert_pdf("a.pdf", build_pdf(r"\001\003\004\005 \006\007"), str)


def test_manual_of_300_pages_is_read():
    source = pypdfium2.PdfDocument(build_pdf(*["Clean the filter with water. " * 3] * 2))
    manual, output = pypdfium2.PdfDocument.new(), io.BytesIO()
    manual.import_pages(source, [0] * 300)
    manual.save(output)
    article = convert_pdf("a.pdf", output.getvalue(), str)
    assert article.markdown.count("Clean the filter") == 300 * 2 * 3


def test_text_of_300_dense_pages_is_within_the_length_limit():
    body = parse_paragraphs("Clean the filter with water. " * 170 * 300)
    assert len(build_article("a.pdf", "", body, str).markdown) > 1_400_000
