"""Language negotiation, a shop's overrides, and formatting."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatapp.errors import SettingsError
from chatapp.locales import LanguageRegistry
from chatapp.locales.catalogs import BUILTIN_LANGUAGES
from chatapp.settings import Settings
from tests.support.processes import PROJECT_ROOT

RELEASED_CATALOG_PATH = Path(__file__).with_name("texts-0.1.0.toml")


def create_registry(**values):
    config = {f"CHAT_{name.upper()}": value for name, value in values.items()}
    return LanguageRegistry(Settings.model_validate({"CHAT_DATABASE_URL": "unused", **config}))


def build_error(code, detail="", retry_after=None):
    return SimpleNamespace(code=code, detail=detail, retry_after=retry_after)


@pytest.mark.parametrize(
    ("preferred_tags", "locale", "tag"),
    [
        ([], "en", "en"),
        (["de-AT", "fr"], "de", "de-AT"),
        (["pt_BR"], "pt", "pt-BR"),
        ([" EN-gb "], "en", "en-GB"),
        (["es-419"], "es", "es-419"),
        (["zh-Hant"], "zh", "zh"),
        (["de-JP"], "de", "de"),
        (["de-DE-u-co-phonebk"], "de", "de-DE"),
        (['de-"><script>'], "de", "de"),
        ([None, "", "*", "sv", "../de", "deutsch", "x" * 10_000, "ja"], "ja", "ja"),
    ],
)
def test_first_supported_tag_is_selected(preferred_tags, locale, tag):
    translator = create_registry().get_translator(*preferred_tags)
    assert (translator.locale, translator.tag, translator("language")) == (locale, tag, tag)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text() | st.from_regex(r"(de|en|zh|ar)([-_][a-zA-Z0-9]{1,5}){0,3}", fullmatch=True))
def test_selected_tag_round_trips(preferred_tag):
    registry = create_registry()
    translator = registry.get_translator(preferred_tag)
    assert re.fullmatch(r"[a-z]{2}(-[A-Z0-9]{2,3})?", translator.tag)
    assert registry.get_translator(translator.tag) is translator
    assert registry.get_translator(translator.locale)("send") == translator("send")


def test_unknown_regions_share_one_translator():
    registry = create_registry()
    assert len({registry.get_translator(f"de-{number:03}") for number in range(1000)}) == 1


def test_chat_languages_restricts_languages_and_sets_default():
    registry = create_registry(languages="fr, en-GB")
    assert registry.get_translator("de")("send") == "Envoyer"
    assert registry.get_translator("de", "en-US").date("2026-03-04") == "4 Mar 2026"


def test_closest_variant_is_selected():
    tables = {"zh-Hant": {"send": "傳送"}, "pt": {"stop": "Alto"}, "pt_pt": {"staff": "Equipa"}}
    for registry in create_registry(texts=tables), create_registry(texts=tables, languages="zh,pt"):
        tags = "zh-TW", "zh-HK", "zh-CN", "zh"
        labels = [registry.get_translator(tag)("send") for tag in tags]
        assert labels == ["傳送", "傳送", "发送", "发送"]
        assert registry.get_translator("zh-TW").english_name == "Chinese (Traditional)"
        portugal, brazil = registry.get_translator("pt-PT"), registry.get_translator("pt-BR")
        assert (portugal("staff"), portugal("stop")) == ("Equipa", "Alto")
        assert brazil("staff") == "Equipe"


def test_documented_example_works(tmp_path):
    example = re.search(
        r"```toml\n(.*?)```", (PROJECT_ROOT / "docs/languages.md").read_text(), re.S
    )
    (tmp_path / "texts.toml").write_text(example[1], "utf-8-sig")
    registry = create_registry(texts=str(tmp_path / "texts.toml"), name="Acme")
    swiss, polish, french = map(registry.get_translator, ["de-CH", "pl-PL", "fr"])
    assert (swiss.name, swiss.suggestions) == ("Acme Kundenservice", ["Wo ist meine Bestellung?"])
    assert swiss.greeting.startswith("Grüezi")
    assert (polish.english_name, polish("send"), polish("stop")) == ("Polish", "Wyślij", "Stop")
    assert [polish("in_hours", count=n) for n in (2, 5)] == ["za 2 godziny", "za 5 godzin"]
    assert (french.name, french.suggestions) == ("Acme", [])


def test_custom_language_gets_direction_from_babel():
    registry = create_registry(texts={"he": {"send": "שליחה"}})
    directions = [registry.get_translator(tag).direction for tag in ("he", "ar", "de")]
    assert directions == ["rtl", "rtl", "ltr"]


@pytest.mark.parametrize(
    ("language", "name"),
    [
        ("de", "German"),
        ("pt-PT", "Portuguese (Portugal)"),
        ("zh-TW", "Chinese (Traditional, Taiwan)"),
        ("sv-JP", "Swedish"),
        ("Deutsch", "Deutsch"),
    ],
)
def test_english_name_includes_script_and_region(language, name):
    assert create_registry(texts={"language": language}).get_translator().english_name == name


def test_overrides_without_language_apply_to_all_languages():
    registry = create_registry(greeting="Moin!", suggestions="A|B", texts={"stop": "Halt"})
    german = registry.get_translator("de")
    assert (german.greeting, german.suggestions, german("stop")) == ("Moin!", ["A", "B"], "Halt")
    assert (german.name, german("send")) == ("Kundenservice", "Senden")


def test_overrides_with_language_apply_only_to_it_except_name():
    registry = create_registry(languages="en,de", name="Acme", greeting="Howdy!", suggestions="A|B")
    english, german = registry.get_translator(), registry.get_translator("de")
    assert (english.greeting, english.suggestions) == ("Howdy!", ["A", "B"])
    assert (german.name, german.greeting[:6], german.suggestions) == ("Acme", "Hallo!", [])


def test_top_level_language_is_only_language_unless_others_are_configured():
    overrides = {"language": "de", "send": "Los"}
    assert create_registry(texts=overrides).get_translator("en-US", "fr")("send") == "Los"
    registry = create_registry(texts=overrides | {"fr": {}})
    assert registry.get_translator("en-US", "fr")("send") == "Envoyer"
    registry = create_registry(texts=overrides, languages="en,de")
    assert registry.get_translator()("send") == "Send"
    assert registry.get_translator("de")("send") == "Los"


@pytest.mark.parametrize("language", ["en", "de-CH", "sv", "zh-TW", "tlh", "Deutsch"])
def test_every_0_1_0_key_can_be_overridden(language):
    keys = tomllib.loads(RELEASED_CATALOG_PATH.read_text("utf-8"))
    overrides = {key: f"Our {key}" for key in keys} | {"language": language, "direction": "rtl"}
    overrides |= {"date": "$day. $month $year", "months": "a b c d e f g h i j k l"}
    translator = create_registry(texts=overrides).get_translator("fr")
    assert {key: translator(key) for key in keys} == overrides
    assert (translator.tag, translator.direction) == (language, "rtl")
    assert translator.date("2026-03-04") == "4. c 2026"
    assert translator("in_hours", count=2) == "Our in_hours"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({"date": "$day $month"}, "4 Mar"), ({"months": "M " * 12}, "M 4, 2026")],
)
def test_date_and_months_can_be_overridden_separately(overrides, expected):
    assert create_registry(texts=overrides).get_translator().date("2026-03-04") == expected


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"languages": "en,german"}, "CHAT_LANGUAGES: 'german'"),
        ({"languages": "en,sv"}, r"CHAT_LANGUAGES: .* \[sv\]"),
        ({"languages": "en", "texts": {"language": "de"}}, "CHAT_LANGUAGES must include 'de'"),
        ({"texts": "missing.toml"}, "CHAT_TEXTS must name"),
        ({"texts": {"sned": "x"}}, "'sned' is not a text"),
        ({"texts": {"send": 1}}, "'send' must be a string"),
        ({"texts": {"language": 1}}, "`language` must be"),
        ({"texts": {"dee": {}}}, "'dee' is not a language"),
        ({"texts": {"de": {"sned": "x"}}}, "'de.sned' is not a text"),
        ({"texts": {"de": {1: "x"}}}, "'de.1' is not a text"),
        ({"texts": {"de": {"suggestions": "x"}}}, "must be a list"),
        ({"texts": {"in_hours": {"one": "x"}}}, "`other`"),
        ({"texts": {"months": "Jan Feb"}}, "twelve"),
    ],
)
def test_invalid_setting_raises_settings_error(values, expected_message):
    with pytest.raises(SettingsError, match=expected_message):
        create_registry(**values)


@pytest.mark.parametrize(
    ("preferred_tag", "amount", "currency", "expected"),
    [
        ("de", "1234.5", "EUR", "1.234,50\xa0€"),
        ("en", "1500.00", "JPY", "¥1,500"),
        ("en", 1500.5, "jpy", "¥1,500.5"),
        ("en", 19.99, "USD", "$19.99"),
        ("en-CA", 79, "USD", "US$79.00"),
        ("en", "1.25", "KWD", "KWD1.250"),
        ("de", "1234.5", None, "1.234,50"),
        ("ar", 249, "USD", "\u200f249.00\xa0US$\u200e"),
    ],
)
def test_money_is_formatted_for_locale(preferred_tag, amount, currency, expected):
    assert create_registry().get_translator(preferred_tag).money(amount, currency) == expected


def test_date_is_formatted_for_language_and_region():
    registry = create_registry()
    dates = [
        registry.get_translator(tag).date("2026-03-04T23:00:00Z") for tag in ("en", "en-GB", "de")
    ]
    assert dates == ["Mar 4, 2026", "4 Mar 2026", "04.03.2026"]


def test_format_error_localizes_numbers_and_plurals():
    german, arabic = create_registry().get_translator("de"), create_registry().get_translator("ar")
    assert "10.000 Zeichen" in german.format_error(build_error("too_long", 10_000))
    assert "in 3 Stunden" in german.format_error(build_error("budget_spent", retry_after=9_000))
    for minutes, wait in (1, "دقيقة"), (2, "دقيقتين"), (5, "5 دقائق"), (30, "30 دقيقة"):
        error = build_error("rate_limited", retry_after=60 * minutes)
        assert f"بعد {wait}." in arabic.format_error(error)


@pytest.mark.parametrize("language", BUILTIN_LANGUAGES)
def test_values_are_not_expanded_as_placeholders(language):
    translator = create_registry().get_translator(language)
    assert "$title $$5" in translator("delete_chat", title="$title $$5")


def test_plain_messages_do_not_load_babel_data():
    program = """
import sys
from babel import core, localedata
from chatapp.locales import LanguageRegistry, catalogs
from chatapp.settings import Settings
registry = LanguageRegistry(Settings(CHAT_DATABASE_URL="unused"))
assert catalogs.load_builtin_catalog.cache_info().currsize == 0
assert registry.get_translator("de-AT")("send") == "Senden"
assert not (localedata._cache or core._global_data or "babel.dates" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=PROJECT_ROOT)
