"""Translation of messages, and formatting of dates and numbers, for one language.

Babel's locale data takes megabytes, so it is imported and loaded only to format a value.
"""

import datetime
import math
import unicodedata
from decimal import Decimal
from functools import cached_property
from string import Template
from typing import Protocol

from babel import Locale
lazy from babel.dates import format_date
lazy from babel.numbers import format_currency, format_decimal

from chatapp.locales.catalogs import MessageCatalog
from chatapp.locales.tags import LanguageTag

type Number = int | float | Decimal | str


class ErrorDetails(Protocol):
    """A request error. `code` is its message key, and the other fields fill the placeholders."""

    @property
    def code(self) -> str: ...
    @property
    def detail(self) -> object: ...
    @property
    def retry_after(self) -> float | None: ...


class Translator:
    """The interface's messages in one language. Get one from `LanguageRegistry.get_translator`.

    Shops' own templates and tools call `date`, `money` and `number`, so those names are fixed.
    """

    def __init__(
        self, supported_tag: LanguageTag, regional_tag: LanguageTag, catalog: MessageCatalog
    ) -> None:
        self.locale = str(supported_tag)  # As the shop configures it: "de".
        self.tag = str(regional_tag)  # With the visitor's region, if Babel knows it: "de-CH".
        self._supported_tag, self._regional_tag = supported_tag, regional_tag
        self._catalog: MessageCatalog = catalog | {"language": self.tag}
        self.suggestions: list[str] = list(self._catalog.pop("suggestions", []))
        if "direction" not in catalog:
            self._catalog["direction"] = self._babel_locale.text_direction
        self.direction, self.name, self.greeting = self("direction"), self("name"), self("greeting")

    @cached_property
    def english_name(self) -> str:
        """The language's name for the system prompt: "German"."""
        if "english_name" in self._catalog:
            return self("english_name")
        locale = self._supported_tag.find_locale()
        return (locale and locale.english_name) or self.locale

    def __call__(self, key: str, /, **values: object) -> str:
        """Return the message `key` with `values` substituted. `count` selects the plural form."""
        entry = self._catalog[key]
        plural_form = "other"
        if isinstance(count := values.get("count"), int | float | Decimal):
            plural_form = self._babel_locale.plural_form(count)
            values["count"] = self.number(count)
        message: str = entry if isinstance(entry, str) else entry.get(plural_form, entry["other"])
        return Template(message).safe_substitute(values) if values else message

    def get(self, key: str, default: str) -> str:
        """Return the message `key`, or `default` if there is none."""
        return self(key) if key in self._catalog else default

    def format_named(self, key: str, name_key: str) -> str:
        """Return the message `key` with the display name `name_key`, or else its neutral form."""
        name = self.get(name_key, "")
        return self(key, name=name) if name else self(f"{key}_unnamed")

    def format_error(self, error: ErrorDetails) -> str:
        """Return the customer's message for `error`, with its `detail` and retry delay."""
        minutes = math.ceil((error.retry_after or 0) / 60)
        if minutes > 90:
            delay = self("in_hours", count=math.ceil(minutes / 60))
        else:
            delay = self("in_minutes", count=minutes) if minutes > 1 else self("in_a_minute")
        detail = self.number(error.detail) if isinstance(error.detail, int) else error.detail
        return self(error.code, detail=detail, wait=delay)

    def date(self, iso: str) -> str:
        """Format the date of the timestamp `iso`, with the shop's `date` and `months` if set."""
        date = datetime.date.fromisoformat(iso[:10])
        if "date" not in self._catalog and "months" not in self._catalog:
            return format_date(date, locale=self._babel_locale)
        if "months" in self._catalog:
            month = self("months").split()[date.month - 1]
        else:
            month = format_date(date, "MMM", locale=self._babel_locale)
        template = Template(self.get("date", "$month $day, $year"))
        return template.safe_substitute(day=date.day, month=month, year=date.year)

    def money(self, amount: Number, currency: str | None) -> str:
        """Format `amount` without rounding, in `currency` (such as "EUR") if there is one."""
        locale = self._babel_locale
        if not currency:
            return format_decimal(amount, "#,##0.00", locale, decimal_quantization=False)
        text = format_currency(amount, currency.upper(), locale=locale, decimal_quantization=False)
        # Without a trailing left-to-right mark, a right-to-left page shows "US$" as "$US".
        if self.direction == "rtl" and unicodedata.category(text[-1]) == "Sc":
            return f"{text}\u200e"
        return text

    def number(self, n: Number) -> str:
        """Format `n` with this locale's separators."""
        return format_decimal(n, locale=self._babel_locale, decimal_quantization=False)

    @cached_property
    def _babel_locale(self) -> Locale:
        return self._regional_tag.find_locale() or Locale("en")
