"""Converts a Word (.docx) file to HTML."""

import io
import re
import zipfile

import mammoth
from lxml import etree

from chatapp.shop.help.article import DocumentReadError

MAX_XML_BYTES = 100_000_000  # After decompression.
_MIN_SCAN_HEIGHT = 18 * 360_000  # 18 cm, in English Metric Units.
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_STYLE_MAP = "p[style-name='Title'] => h1:fresh"
_NAMESPACES = {
    "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "wp": "http://schemas.openxmlformats.org/drawingml/2006/wordprocessingDrawing",
}
_HIDDEN_RUNS = "//w:r[w:rPr/w:vanish[not(@w:val='0' or @w:val='false')]]"
_XPATHS_BY_OMISSION = frozendict(
    {
        "its page-sized images were not read; a scan needs text recognition first": (
            f"//wp:extent[@cy > {_MIN_SCAN_HEIGHT}]"
        ),
        "its embedded files were not read": "//w:object | //w:altChunk",
        "its charts were not read": "//*[local-name()='chart' or local-name()='relIds']",
        "its equations were not read": "//*[local-name()='oMath']",
    }
)


def read_word(data: bytes) -> tuple[str, tuple[str, ...]]:
    """Return the document as HTML, and a description of each part that was not read."""
    if data.startswith(_OLE_SIGNATURE):
        raise DocumentReadError("it needs a password, or is in the old .doc format")
    package, omissions = _extract_visible_parts(data)
    result = mammoth.convert_to_html(
        package,
        style_map=_STYLE_MAP,
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(lambda image: {}),  # Keeps only the alt text.
    )
    return re.sub(r'<a href="#(foot|end)note-ref-\d+">↑</a>', "", result.value), omissions


def _extract_visible_parts(data: bytes) -> tuple[io.BytesIO, tuple[str, ...]]:
    """Return a package of the XML parts without hidden text, which mammoth would include."""
    package = io.BytesIO()
    omissions: set[str] = set()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(package, "w") as target:
        parts = [part for part in source.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in parts) > MAX_XML_BYTES:
            raise DocumentReadError(f"it has over {MAX_XML_BYTES // 10**6} MB of XML; split it")
        for part in parts:
            root = etree.fromstring(source.read(part), etree.XMLParser(resolve_entities=False))
            for run in root.xpath(_HIDDEN_RUNS, namespaces=_NAMESPACES):
                run.getparent().remove(run)
            if etree.QName(root).localname == "document":
                for omission, xpath in _XPATHS_BY_OMISSION.items():
                    if root.xpath(xpath, namespaces=_NAMESPACES):
                        omissions.add(omission)
            target.writestr(part.filename, etree.tostring(root))
    return package, tuple(sorted(omissions))
