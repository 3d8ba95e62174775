"""Converts a tool call's input to the labelled rows of its approval card."""

from collections.abc import Mapping
from typing import NamedTuple

from chatapp.locales.translator import Translator

EMPTY_VALUE = "\N{EM DASH}"


class ArgumentRow(NamedTuple):
    """One argument, or one field of an object. `value` has a line for each field or list item."""

    label: str
    value: str


def format_arguments(
    translator: Translator, tool_name: str, arguments: Mapping[str, object]
) -> list[ArgumentRow]:
    """Return a row for each argument. Every value is displayed, and no parameter or field name."""

    def get_label(key: str) -> str:
        shared_label = translator.get(f"arguments.{key}", "")
        return translator.get(f"arguments.{tool_name}.{key}", shared_label)

    def format_field(key: str, value: object) -> str:
        label, text = get_label(key), format_value(key, value)
        return f"{label}: {text}" if label else text

    def format_value(key: str, value: object) -> str:
        match value:
            case bool():
                return translator("argument_true" if value else "argument_false")
            case dict() if value:
                return "\n".join(format_field(*field) for field in value.items())
            case [_, *_]:
                separator = "\n\n" if isinstance(value[0], dict | list) else "\n"
                return separator.join(format_value(key, item) for item in value)
            case None | "" | [] | {}:
                return EMPTY_VALUE
        return translator.get(f"values.{key}.{value}", "") or str(value)

    return [
        ArgumentRow(
            get_label(key) or translator("argument_unnamed", number=number),
            format_value(key, value),
        )
        for number, (key, value) in enumerate(arguments.items(), 1)
    ]
