"""Reading Word files."""

import io
import zipfile

import pytest

from chatapp.shop.help.article import DocumentReadError
from chatapp.shop.help.ingestion import word
from chatapp.shop.help.ingestion.converters import CONVERTERS_BY_EXTENSION

NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def build_docx(body, footnotes=""):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as package:
        document = f"<w:document {NAMESPACE}><w:body>{body}</w:body></w:document>"
        package.writestr("word/document.xml", document)
        package.writestr(
            "word/footnotes.xml", f"<w:footnotes {NAMESPACE}>{footnotes}</w:footnotes>"
        )
    return output.getvalue()


def build_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def convert_docx(data):
    return CONVERTERS_BY_EXTENSION[".docx"]("policy.docx", data, str)


def test_first_heading_is_the_title():
    heading = f'<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr>{build_run("Repairs")}</w:p>'
    article = convert_docx(build_docx(f"{heading}<w:p>{build_run('We mend zips.')}</w:p>"))
    assert (article.title, article.markdown, article.omissions) == ("Repairs", "We mend zips.", ())


def test_hidden_and_deleted_text_is_dropped():
    runs = (
        f"{build_run('Fee: ')}<w:del>{build_run('9')}</w:del><w:ins>{build_run('5')}</w:ins>"
        f"{build_run(' (our cost is 2)', '<w:vanish/>')}"
    )
    assert convert_docx(build_docx(f"<w:p>{runs}</w:p>")).markdown == "Fee: 5"


def test_footnote_is_kept_apart_from_the_number_before_it():
    body = f'<w:p>{build_run("Days: 30")}<w:r><w:footnoteReference w:id="1"/></w:r></w:p>'
    footnote = f'<w:footnote w:id="1"><w:p>{build_run("Not for food.")}</w:p></w:footnote>'
    markdown = convert_docx(build_docx(body, footnote)).markdown
    assert markdown == "Days: 30\\[1\\]\n\n1. Not for food."


def test_merged_cell_is_repeated():
    def build_cell(text, properties=""):
        return f"<w:tc><w:tcPr>{properties}</w:tcPr><w:p>{build_run(text)}</w:p></w:tc>"

    rows = [
        build_cell("Fit") + build_cell("Size"),
        build_cell("Tall", '<w:vMerge w:val="restart"/>') + build_cell("S"),
        build_cell("", "<w:vMerge/>") + build_cell("L"),
    ]
    table = f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>"
    assert convert_docx(build_docx(table)).markdown.endswith("| Tall | S |\n| Tall | L |")


def test_embedded_file_is_reported():
    article = convert_docx(build_docx(f"<w:p>{build_run('Fees:')}<w:r><w:object/></w:r></w:p>"))
    assert article.omissions == ("its embedded files were not read",)


def test_encrypted_file_is_reported():
    with pytest.raises(DocumentReadError, match="password"):
        convert_docx(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")


def test_decompressed_size_is_limited(monkeypatch):
    monkeypatch.setattr(word, "MAX_XML_BYTES", 1000)
    with pytest.raises(DocumentReadError, match="split it"):
        convert_docx(build_docx("<w:p/>" * 200))
