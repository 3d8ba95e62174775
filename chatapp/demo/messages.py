"""The demo's messages, in English and German."""

import tomllib
from pathlib import Path

MESSAGES = tomllib.loads(Path(__file__).with_name("messages.toml").read_text(encoding="utf-8"))


def translate(language: str, key: str, /, **values: object) -> str:
    """Return the message `key` formatted with `values`. An unknown `language` gets English."""
    text: str = MESSAGES.get(language, MESSAGES["en"])[key]
    return text.format(**values)
