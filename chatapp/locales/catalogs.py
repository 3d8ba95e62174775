"""Loads the built-in message catalogs, and validates the shop's overrides in CHAT_TEXTS."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from chatapp.errors import SettingsError
from chatapp.locales.tags import LanguageTag
from chatapp.settings import Settings

# Maps each key to a string, or to a table of plural forms. Only `suggestions` is a list.
type MessageCatalog = dict[str, Any]

BUILTIN_LANGUAGES = ("en", "de", "fr", "es", "it", "nl", "pt", "ja", "zh", "ar")
PLURAL_FORMS = {"zero", "one", "two", "few", "many", "other"}
# A shop may set these keys, which the built-in catalogs omit.
_OPTIONAL_KEYS = {"date", "months", "suggestions"}
# These tables map the host's identifiers to display names. A catalog has them as dotted keys.
_NAME_TABLES = {"tools", "arguments", "values", "agents"}


@dataclass(frozen=True)
class CatalogOverrides:
    """The messages that a shop has configured."""

    top_level: MessageCatalog  # The messages outside any language's table.
    top_level_language: str  # The declared language of `top_level`, or "".
    by_language: dict[LanguageTag, MessageCatalog]


@cache
def load_builtin_catalog(language: str) -> MessageCatalog:
    """Load the catalog for `language`, which is one of `BUILTIN_LANGUAGES`."""
    return tomllib.loads(files("chatapp.locales").joinpath(f"{language}.toml").read_text("utf-8"))


def load_overrides(settings: Settings) -> CatalogOverrides:
    """Load the shop's messages from `settings`. Raise `SettingsError` if any is invalid."""
    entries = _read_entries(settings.texts)
    language = entries.pop("language", "")
    if not isinstance(language, str):
        raise SettingsError('CHAT_TEXTS: `language` must be a tag such as "de".')
    top_level = settings.model_dump(include={"name", "greeting", "suggestions"}, exclude_unset=True)
    by_language: dict[LanguageTag, MessageCatalog] = {}
    for key, value in _flatten_name_tables(entries):
        if _is_message_key(key) or not isinstance(value, Mapping):
            top_level[key] = _validate_message(key, value, path=key)
        elif (tag := LanguageTag.parse(key)) and LanguageTag(tag.language).is_known:
            catalog = by_language.setdefault(tag, {})
            for message_key, message in _flatten_name_tables(value):
                path = f"{key}.{message_key}"
                catalog[message_key] = _validate_message(message_key, message, path=path)
        else:
            raise SettingsError(f"CHAT_TEXTS: {key!r} is not a language tag such as de.")
    return CatalogOverrides(top_level, language.strip(), by_language)


def _read_entries(source: Mapping[str, Any] | Path) -> dict[str, Any]:
    if not isinstance(source, Path):
        return dict(source)
    try:
        return tomllib.loads(source.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"CHAT_TEXTS must name a UTF-8 TOML file: {error}") from None


def _flatten_name_tables(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the items of `entries`, with `{"tools": {"a": "A"}}` as `("tools.a", "A")`."""
    for key, value in entries.items():
        path = f"{prefix}{key}"
        if isinstance(value, Mapping) and path.partition(".")[0] in _NAME_TABLES:
            yield from _flatten_name_tables(value, f"{path}.")
        else:
            yield path, value


def _is_message_key(key: str) -> bool:
    table, _, identifier = key.partition(".")
    is_name = table in _NAME_TABLES and bool(identifier)
    return is_name or key in load_builtin_catalog("en") or key in _OPTIONAL_KEYS


def _validate_message(key: str, value: object, *, path: str) -> object:
    """Return `value`, or raise a `SettingsError` that names `path` if it is invalid for `key`."""
    if reason := _find_validation_error(key, value):
        raise SettingsError(f"CHAT_TEXTS: {path!r} {reason}.")
    return value


def _find_validation_error(key: str, value: object) -> str | None:
    if not _is_message_key(key):
        return "is not a text in chatapp/locales/en.toml"
    if key == "suggestions":
        is_list = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
        return None if is_list else "must be a list of strings"
    if isinstance(value, Mapping) and isinstance(load_builtin_catalog("en").get(key), dict):
        has_valid_forms = "other" in value and set(value) <= PLURAL_FORMS
        if has_valid_forms and all(isinstance(message, str) for message in value.values()):
            return None
        return "must have a string for `other`, and may have zero, one, two, few and many"
    if not isinstance(value, str):
        return "must be a string"
    if key == "months" and len(value.split()) < 12:
        return "must be twelve space-separated names"
    return None
