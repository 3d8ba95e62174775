"""The languages that a shop supports, and the negotiation of one for each visitor."""

from chatapp.errors import SettingsError
from chatapp.locales.catalogs import (
    BUILTIN_LANGUAGES,
    MessageCatalog,
    load_builtin_catalog,
    load_overrides,
)
from chatapp.locales.tags import LanguageTag
from chatapp.locales.translator import Translator
from chatapp.settings import Settings


class LanguageRegistry:
    """Creates and caches a `Translator` for each language on first use.

    The constructor raises `SettingsError` if CHAT_LANGUAGES or CHAT_TEXTS is invalid.
    """

    def __init__(self, settings: Settings) -> None:
        self._overrides = load_overrides(settings)
        configured_tags = [_parse_configured_tag(name) for name in settings.languages]
        # The language of the top-level overrides, or None if the shop has not declared one.
        self._base_tag = configured_tags[0] if configured_tags else None
        if language := self._overrides.top_level_language:
            self._base_tag = LanguageTag.parse(language) or LanguageTag(language)
        self._supported_tags = self._resolve_supported_tags(configured_tags)
        self._translators: dict[tuple[LanguageTag, LanguageTag], Translator] = {}

    def get_translator(self, *preferred_tags: str | None) -> Translator:
        """Return the translator for the first supported of `preferred_tags`, or the default."""
        for preferred_tag in preferred_tags:
            if not (requested := LanguageTag.parse(preferred_tag or "")):
                continue
            candidates = [tag for tag in self._supported_tags if tag.language == requested.language]
            if candidates:
                tag = requested.find_best_match(candidates)
                regional_tag = tag._replace(region=tag.region or requested.region)
                if not regional_tag.is_known:
                    regional_tag = tag
                return self._get_cached_translator(tag, regional_tag)
        default_tag = self._supported_tags[0]
        return self._get_cached_translator(default_tag, default_tag)

    def _resolve_supported_tags(self, configured_tags: list[LanguageTag]) -> list[LanguageTag]:
        """Return the supported tags, with the default first."""
        base_tag, override_tags = self._base_tag, list(self._overrides.by_language)
        if not configured_tags:
            default_tags = [base_tag] if base_tag else list(map(LanguageTag, BUILTIN_LANGUAGES))
            return list(dict.fromkeys(default_tags + override_tags))
        custom_languages = {tag.language for tag in [*override_tags, base_tag] if tag}
        for tag in configured_tags:
            if tag.language not in BUILTIN_LANGUAGES and tag.language not in custom_languages:
                raise SettingsError(
                    f"CHAT_LANGUAGES: there are no texts in {tag}. Add a [{tag}] table to "
                    f"CHAT_TEXTS, or choose from {', '.join(BUILTIN_LANGUAGES)}."
                )
        if base_tag and base_tag.language not in {tag.language for tag in configured_tags}:
            raise SettingsError(
                f"CHAT_LANGUAGES must include {str(base_tag)!r}, the `language` of CHAT_TEXTS."
            )
        variants = [tag for tag in override_tags if set(tag.prefixes) & set(configured_tags)]
        return list(dict.fromkeys(configured_tags + variants))

    def _get_cached_translator(self, tag: LanguageTag, regional_tag: LanguageTag) -> Translator:
        # Both tags come from the settings or from Babel, so the cache is bounded.
        key = tag, regional_tag
        if key not in self._translators:
            self._translators[key] = Translator(tag, regional_tag, self._build_catalog(tag))
        return self._translators[key]

    def _build_catalog(self, tag: LanguageTag) -> MessageCatalog:
        """Merge the built-in catalog, top-level overrides and language tables. Later ones win."""
        catalog = dict(load_builtin_catalog("en"))
        if tag.language in BUILTIN_LANGUAGES:
            catalog |= load_builtin_catalog(tag.language)
        else:
            del catalog["direction"]  # Babel supplies it.
        if str(tag) not in BUILTIN_LANGUAGES:
            del catalog["english_name"]  # Babel supplies it, with the script or the region.
        top_level = self._overrides.top_level
        if self._base_tag is None or self._base_tag.language == tag.language:
            catalog |= top_level
        elif "name" in top_level:  # A shop's name is the same in every language.
            catalog["name"] = top_level["name"]
        for prefix in tag.prefixes:
            catalog |= self._overrides.by_language.get(prefix, {})
        return catalog


def _parse_configured_tag(name: str) -> LanguageTag:
    if tag := LanguageTag.parse(name):
        return tag
    raise SettingsError(f"CHAT_LANGUAGES: {name!r} is not a language tag such as de or pt-BR.")
