"""A tool's input schema in the form that the API accepts. A rejected one would fail every answer.

pydantic validates each call against the tool's hints, so dropping a keyword here is safe.
"""

import math
import re
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from chatapp.conversations.events import Json

PROPERTY_NAME_PATTERN = r"[a-zA-Z0-9_.-]{1,64}"
JSON_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
# pydantic emits its own keyword for a constraint that it cannot apply, as on a union.
STANDARD_KEYWORDS = frozendict(
    gt="exclusiveMinimum",
    ge="minimum",
    lt="exclusiveMaximum",
    le="maximum",
    multiple_of="multipleOf",
)


def build_input_schema(model: type[BaseModel]) -> Json:
    """Return valid JSON Schema 2020-12. Raise `TypeError` for an invalid property name."""
    return _standardize_schema(model.model_json_schema(schema_generator=_UntitledSchemaGenerator))


class _UntitledSchemaGenerator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # A title costs tokens, and only repeats the name.


def _standardize_schema(schema: Json) -> Json:
    standardized: Json = {}
    for original_keyword, value in schema.items():
        keyword = STANDARD_KEYWORDS.get(original_keyword, original_keyword)
        match keyword, value:
            case "properties" | "patternProperties" | "$defs", dict():
                for name in value if keyword == "properties" else ():
                    _check_property_name(name)
                standardized[keyword] = {key: _standardize_subschema(value[key]) for key in value}
            case "allOf" | "anyOf" | "oneOf" | "prefixItems", [_, *_]:
                standardized[keyword] = list(map(_standardize_subschema, value))
            case "items" | "additionalProperties" | "propertyNames" | "contentSchema" | "not", _:
                standardized[keyword] = _standardize_subschema(value)
            case "example", _:
                standardized["examples"] = [value]
            case _ if _is_valid_keyword(keyword, value):
                standardized[keyword] = value
    return standardized


def _standardize_subschema(schema: Any) -> Json | bool:
    return _standardize_schema(schema) if isinstance(schema, dict) else schema is not False


def _is_valid_keyword(keyword: str, value: Any) -> bool:
    match keyword:
        case "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf":
            is_number = type(value) is int or (type(value) is float and math.isfinite(value))
            return is_number and (keyword != "multipleOf" or value > 0)
        case "title" | "description" | "pattern" | "format" | "$ref":
            return isinstance(value, str)
        case "contentEncoding" | "contentMediaType":
            return isinstance(value, str)
        case "uniqueItems" | "deprecated" | "readOnly" | "writeOnly":
            return isinstance(value, bool)
        case "enum" | "examples" | "required":
            return isinstance(value, list)
        case "type":
            names = value if isinstance(value, list) else [value]
            return all(name in JSON_TYPES for name in names)
        case "const" | "default":
            return not isinstance(value, float) or math.isfinite(value)
    is_count = re.fullmatch("(min|max)(Length|Items|Properties)", keyword)
    return bool(is_count) and type(value) is int and value >= 0


def _check_property_name(name: str) -> None:
    if not re.fullmatch(PROPERTY_NAME_PATTERN, name):
        raise TypeError(
            f"{name!r} cannot name a tool's parameter, or a field of one. "
            "Use up to 64 ASCII letters, digits and underscores."
        )
