"""Parsers for text, number and boolean cells. They raise `CellError` for an invalid value."""

import re
import unicodedata

FORMULA_ESCAPE = re.compile(r"^'(?=[-=+@\d])")
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
INTEGER = re.compile(r"(\d{1,18})(?:[.,]0{1,2})?")
FRACTION = re.compile(r"\d{1,9}[.,]\d{1,2}|0[.,]\d+")
REFORMATTED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+|\d{1,3}([.,\s]\d{3})+([.,]00)?|#+")

# Spreadsheets localize booleans.
TRUE_VALUES = {"true", "1", "yes", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"}
FALSE_VALUES = {"false", "0", "no", "falsch", "faux", "falso", "onwaar"}


class CellError(Exception):
    """A cell is invalid. The message is a predicate, which `Row` appends to the cell's value."""


def normalize_text(text: str) -> str:
    """Normalize full-width forms and no-break spaces, and strip a formula-escaping apostrophe."""
    return FORMULA_ESCAPE.sub("", unicodedata.normalize("NFKC", text))


def parse_keyword(text: str) -> str:
    """Return an enumerated value, such as a status, in lower case."""
    return normalize_text(text).lower()


def parse_item_name(text: str) -> str:
    """Return `text` on one line, without control characters."""
    return " ".join(CONTROL_CHARACTER.sub(" ", FORMULA_ESCAPE.sub("", text)).split())


def parse_order_number(text: str) -> str:
    """Return `text` without the ".0" that a spreadsheet may append."""
    text = normalize_text(text)
    if not text:
        raise CellError("is empty; fill it in, or remove the row if it is not an order")
    if REFORMATTED_NUMBER.fullmatch(text):
        raise CellError("was reformatted by a spreadsheet; use the file as it was exported")
    match = INTEGER.fullmatch(text)
    return match[1] if match else text


def parse_email(text: str) -> str | None:
    return FORMULA_ESCAPE.sub("", text).lower() if "@" in text else None


def parse_currency(text: str) -> str | None:
    code = normalize_text(text).upper()
    if code and not re.fullmatch("[A-Z]{3}", code):
        raise CellError("is not a currency; write a three-letter code such as USD")
    return code or None


def parse_integer(text: str) -> int:
    if match := INTEGER.fullmatch(normalize_text(text)):
        return int(match[1])
    raise CellError("is not a whole number; write it like 2")


def parse_quantity(text: str) -> int | float:
    """Parse an integer, or a fraction for goods that are sold by length or weight."""
    if match := FRACTION.fullmatch(normalize_text(text)):
        quantity = float(match[0].replace(",", "."))
        return int(quantity) if quantity.is_integer() else quantity
    return parse_integer(text)


def parse_boolean(text: str, default: bool) -> bool:
    keyword = parse_keyword(text)
    if keyword and keyword not in TRUE_VALUES and keyword not in FALSE_VALUES:
        raise CellError("is neither true nor false; write one of those")
    return keyword in TRUE_VALUES if keyword else default
