"""Write the messages on standard input to every catalog. See docs/architecture.md."""

import json
import sys
import tomllib
from pathlib import Path

from chatapp.locales.catalogs import BUILTIN_LANGUAGES

CATALOG_DIRECTORY = Path(__file__).parents[2] / "chatapp" / "locales"


def add_messages(messages, after_key, directory=CATALOG_DIRECTORY):
    """Insert `messages` ({key: {language: text}}) after `after_key`, or update existing keys."""
    for key, by_language in messages.items():
        if mismatched := set(BUILTIN_LANGUAGES) ^ set(by_language):
            sys.exit(f"{key} has missing or unknown languages: {', '.join(sorted(mismatched))}.")
    for language in BUILTIN_LANGUAGES:
        path = directory / f"{language}.toml"
        lines = path.read_text("utf-8").splitlines()
        keys = [line.partition(" = ")[0].strip('"') for line in lines]
        if after_key not in keys:
            sys.exit(f"{path.name} has no key {after_key}.")
        new_lines = []
        for key, by_language in messages.items():
            toml_key = format_toml(key) if "." in key else key
            line = f"{toml_key} = {format_toml(by_language[language])}"
            if key in keys:
                lines[keys.index(key)] = line
            else:
                new_lines.append(line)
        index = keys.index(after_key) + 1
        path.write_text("\n".join([*lines[:index], *new_lines, *lines[index:], ""]), "utf-8")


def format_toml(text):
    if isinstance(text, str):
        return json.dumps(text, ensure_ascii=False)
    return "{ " + ", ".join(f"{form} = {format_toml(text[form])}" for form in text) + " }"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python -m tests.locales.add_messages KEY_TO_FOLLOW < messages.toml")
    add_messages(tomllib.load(sys.stdin.buffer), sys.argv[1])
