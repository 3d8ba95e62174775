"""Validation of a tool's `input_schema`: JSON Schema 2020-12 keywords, and property names."""

import re
from collections.abc import Iterator

# Keywords whose value is a schema or a list of schemas.
SUBSCHEMA_KEYWORDS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "contains", "unevaluatedItems", "contentSchema"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
}
# Keywords whose value maps names to schemas.
SCHEMA_MAP_KEYWORDS = {
    "$defs",
    "definitions",
    "properties",
    "patternProperties",
    "dependentSchemas",
}
# Keywords whose value contains no schema.
VALUE_KEYWORDS = {
    *("$schema", "$id", "$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$vocabulary"),
    *("$comment", "title", "description", "default", "examples"),
    *("deprecated", "readOnly", "writeOnly", "type", "enum", "const"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
    *("required", "dependentRequired", "minProperties", "maxProperties"),
}
PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def find_schema_errors(schema: object) -> Iterator[str]:
    """Describe each nonstandard keyword and invalid property name in `schema`, recursively."""
    if isinstance(schema, list):
        for subschema in schema:
            yield from find_schema_errors(subschema)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword in SUBSCHEMA_KEYWORDS:
                yield from find_schema_errors(value)
            elif keyword in SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
                for name in value:
                    if keyword == "properties" and not PROPERTY_NAME.fullmatch(name):
                        yield f"the invalid property name {name!r}"
                yield from find_schema_errors(list(value.values()))
            elif keyword not in VALUE_KEYWORDS:
                yield f"the nonstandard keyword {keyword}"
