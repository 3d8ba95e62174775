"""Rounding of monetary amounts."""

from decimal import Decimal

THREE_DECIMAL_CURRENCIES = frozenset({"BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"})


def round_amount(amount: Decimal | str, currency: str | None) -> Decimal:
    """Round `amount` to two decimal places, or to three if `currency` uses three.

    This also restores the trailing zeros that spreadsheets and APIs drop: 50 becomes 50.00.
    """
    return round(Decimal(amount), 3 if currency in THREE_DECIMAL_CURRENCIES else 2)
