"""Reads PDFs. PDFium supplies glyphs and lines, from which text and tables are reconstructed."""
