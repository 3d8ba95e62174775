"""BCP 47 language tags such as "de-AT", and their mapping to Babel locales."""

import re
from functools import cache
from typing import NamedTuple

from babel.core import Locale, get_global, parse_locale
from babel.localedata import locale_identifiers

# Matches the language, script and region. Any variants and extensions are ignored.
_TAG_PATTERN = re.compile(
    r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|\d{3}))?(?:[-.@]|$)", re.ASCII
)


class LanguageTag(NamedTuple):
    """A language, with an optional script and region."""

    language: str
    script: str = ""
    region: str = ""

    @classmethod
    def parse(cls, text: str) -> LanguageTag | None:
        """Parse `text` in any case, with hyphens or underscores. Return None if it is invalid."""
        if not (match := _TAG_PATTERN.match(text[:40].strip().lower().replace("_", "-"))):
            return None
        language, script, region = match.groups("")
        return cls(language, script.title(), region.upper())

    def __str__(self) -> str:
        return "-".join(subtag for subtag in self if subtag)

    @property
    def is_known(self) -> bool:
        """Whether Babel has locale data for exactly this tag."""
        # Babel's `exists` caches every name without bound, and visitors control these names.
        return str(self) in _load_known_tags()

    @property
    def likely_script(self) -> str:
        """The explicit script, or else CLDR's likely one: "Hant" for "zh-TW"."""
        if self.script:
            return self.script
        subtags = get_global("likely_subtags")
        identifier = subtags.get(f"{self.language}_{self.region}") or subtags.get(self.language)
        return (identifier and parse_locale(identifier)[2]) or ""

    @property
    def prefixes(self) -> list[LanguageTag]:
        """This tag's prefixes, least specific first: "zh", "zh-Hant", "zh-Hant-HK"."""
        parents = LanguageTag(self.language), LanguageTag(self.language, self.script)
        return list(dict.fromkeys([*parents, self]))

    def find_locale(self) -> Locale | None:
        """Return Babel's locale for the longest known prefix, or None if there is none."""
        # Babel lists some regions only under their script: "zh-TW" is "zh-Hant-TW".
        full_tag = self if self.is_known else self._replace(script=self.likely_script)
        known_tags = [tag for tag in full_tag.prefixes if tag.is_known]
        return Locale.parse(str(known_tags[-1]), sep="-") if known_tags else None

    def find_best_match(self, candidates: list[LanguageTag]) -> LanguageTag:
        """Return the best match for this tag among `candidates`, which share its language."""
        if len(candidates) == 1:
            return candidates[0]
        return max(
            candidates,
            key=lambda candidate: (
                candidate == self,
                candidate.likely_script == self.likely_script,
                candidate.region == self.region,
                not candidate.region,
            ),
        )


@cache
def _load_known_tags() -> frozenset[str]:
    return frozenset(name.replace("_", "-") for name in locale_identifiers())
