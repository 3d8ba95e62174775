"""The converter for each file extension."""

from chatapp.shop.help.ingestion.formats import convert_pdf, convert_word
from chatapp.shop.help.ingestion.text_formats import convert_html, convert_markdown, convert_text

CONVERTERS_BY_EXTENSION = frozendict(
    {
        ".md": convert_markdown,
        ".markdown": convert_markdown,
        ".mdx": convert_markdown,
        ".html": convert_html,
        ".htm": convert_html,
        ".txt": convert_text,
        ".pdf": convert_pdf,
        ".docx": convert_word,
    }
)
