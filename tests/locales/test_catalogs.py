"""Consistency of the built-in catalogs."""

import shutil
import tomllib
from string import Template

import pytest

from chatapp.locales.catalogs import BUILTIN_LANGUAGES, PLURAL_FORMS, load_builtin_catalog
from tests.locales.add_messages import CATALOG_DIRECTORY, add_messages


def get_plural_forms(text):
    return {"other": text} if isinstance(text, str) else text


def get_placeholders(message):
    assert Template(message).is_valid(), message
    return set(Template(message).get_identifiers())


def test_every_builtin_language_has_catalog():
    assert {path.stem for path in CATALOG_DIRECTORY.glob("*.toml")} == set(BUILTIN_LANGUAGES)


@pytest.mark.parametrize("language", BUILTIN_LANGUAGES)
def test_catalog_has_english_keys_and_placeholders(language):
    english, messages = load_builtin_catalog("en"), load_builtin_catalog(language)
    assert set(messages) == set(english)
    for key, text in messages.items():
        expected = get_placeholders(get_plural_forms(english[key])["other"])
        assert get_placeholders(get_plural_forms(text)["other"]) == expected, key
        for form, message in get_plural_forms(text).items():
            assert form in PLURAL_FORMS and message.strip(), key
            # A form such as the Arabic dual expresses the count in the noun.
            assert get_placeholders(message) in (expected, expected - {"count"}), key


@pytest.mark.parametrize("language", BUILTIN_LANGUAGES[1:])
def test_catalog_has_no_untranslated_sentences(language):
    untranslated = [
        text
        for key, text in load_builtin_catalog(language).items()
        if text == load_builtin_catalog("en")[key]
    ]
    assert [text for text in untranslated if len(str(text).split()) > 2] == []


def test_add_messages_updates_all_catalogs_or_none(tmp_path):
    directory = shutil.copytree(CATALOG_DIRECTORY, tmp_path / "locales")
    plural = {"one": 'A "cat"', "other": "$count cats"}
    messages = {
        "cats": dict.fromkeys(BUILTIN_LANGUAGES, plural),
        "send": dict.fromkeys(BUILTIN_LANGUAGES, "Go"),
    }
    with pytest.raises(SystemExit, match="dogs"):
        add_messages({"birds": messages["send"], "dogs": {"en": "Dogs"}}, "stop", directory)
    add_messages(messages, "stop", directory)
    for language in BUILTIN_LANGUAGES:
        catalog = tomllib.loads((directory / f"{language}.toml").read_text("utf-8"))
        assert catalog == load_builtin_catalog(language) | {"cats": plural, "send": "Go"}
