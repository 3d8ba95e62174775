"""Builds a `ToolDefinition` from a Python function's signature and docstring."""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Collection
from enum import Enum
from string import Formatter
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
import pydantic
from pydantic_core import to_json

from chatapp.conversations.events import Json
from chatapp.errors import format_validation_error
from chatapp.settings import Seconds
from chatapp.tools.context import Context
from chatapp.tools.definition import (
    Arguments,
    InvalidArgumentsError,
    LabelFormatter,
    ToolDefinition,
)
from chatapp.tools.schema import build_input_schema

type Label = str | Callable[..., str]

_KEYWORD_KINDS = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY


@pydantic.validate_call(config=pydantic.ConfigDict(strict=True))
def create_tool(
    function: Callable[..., Any],
    *,
    is_client: bool = False,
    card: str | None = None,
    status: Label | None = None,
    approval: Label | None = None,
    timeout: Seconds | None = None,
    read_only: bool = False,
) -> ToolDefinition:
    """Raise `TypeError` if `function`, `status` or `approval` cannot work as a tool."""
    name = getattr(function, "__name__", repr(function))
    if not name.isidentifier():
        raise TypeError(f"{name!r} cannot name a tool. Use a plain, named function.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"The tool {name} must return its result, not yield it.")

    parameters = dict(get_signature(function).parameters)
    hints = _resolve_hints(function, parameters)
    context_name = next((key for key in hints if hints[key] in (Context, Context | None)), "")
    parameters.pop(context_name, None)

    docstring = inspect.getdoc(function) or name
    descriptions = {
        parameter.arg_name: parameter.description
        for parameter in docstring_parser.parse(docstring).params
        if parameter.arg_name in parameters and parameter.description
    }
    # The fields are aliased, so that a parameter may have a name that pydantic reserves.
    fields: dict[str, Any] = {
        f"field_{key}": _build_field(parameter, hints, descriptions.get(key))
        for key, parameter in parameters.items()
    }
    config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    input_model = pydantic.create_model(name, __config__=config, **fields)

    def parse_arguments(input: Json) -> Arguments:
        try:
            validated = input_model.model_validate_json(to_json(input))
        except pydantic.ValidationError as error:
            raise InvalidArgumentsError(format_validation_error(error)) from None
        return {key: getattr(validated, f"field_{key}") for key in parameters}

    def call_function(context: Context, arguments: Arguments) -> Any:
        return function(**arguments, **({context_name: context} if context_name else {}))

    return ToolDefinition(
        name=name,
        description=_remove_parameter_descriptions(docstring, descriptions),
        input_schema=build_input_schema(input_model),
        function=call_function,
        parse_arguments=parse_arguments,
        is_client=is_client,
        is_read_only=read_only,
        card=card,
        status=_build_formatter(status, name, parameters, context_name),
        approval=_build_formatter(approval, name, parameters, context_name),
        timeout=timeout,
    )


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Tolerate annotations that name a type which is imported only for type checking."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def _build_formatter(
    label: Label | None, tool_name: str, parameter_names: Collection[str], context_name: str
) -> LabelFormatter | None:
    """Turn a format string or a function of some of the tool's arguments into a formatter."""
    if label is None:
        return None
    context_names = {"ctx", context_name or "ctx"}
    if isinstance(label, str):
        fields = [field for _, field, _, _ in Formatter().parse(label) if field is not None]
        required = {re.split(r"[.\[]", field)[0] for field in fields}
    elif inspect.iscoroutinefunction(label):
        raise TypeError(f"A status or approval function of {tool_name} cannot be async.")
    else:
        accepted = get_signature(label).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
        required = {
            key
            for key, parameter in accepted.items()
            if parameter.default is parameter.empty and parameter.kind in _KEYWORD_KINDS
        } - context_names
    if unknown := required.difference(parameter_names):
        raise TypeError(f"{unknown.pop()!r} is not a parameter of the tool {tool_name}.")

    def format_label(context: Context, arguments: Arguments) -> str:
        if isinstance(label, str):
            return label.format(**{key: _unwrap_enum(value) for key, value in arguments.items()})
        values = dict.fromkeys(context_names, context) | arguments
        return label(**{key: values[key] for key in values if takes_all or key in accepted})

    return format_label


def _unwrap_enum(value: object) -> object:
    return value.value if isinstance(value, Enum) else value


def _resolve_hints(function: Callable[..., Any], parameters: dict[str, inspect.Parameter]) -> Json:
    """Resolve only the parameters' hints. The return type is unused, and may not be importable."""
    annotations = {
        key: parameter.annotation
        for key, parameter in parameters.items()
        if parameter.annotation is not parameter.empty
    }
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    try:
        holder = SimpleNamespace(__annotations__=annotations)
        return get_type_hints(holder, namespace, include_extras=True)
    except NameError as error:
        raise TypeError(f"{function.__name__}: define {error.name} at module level.") from None


def _remove_parameter_descriptions(docstring: str, descriptions: dict[str, str]) -> str:
    """The schema has each parameter's description, so under `Args:` it would be billed twice."""
    for name, description in descriptions.items():
        pattern = r"\s+".join(map(re.escape, description.split()))
        docstring = re.sub(rf"(?m)^ +{name}\b[^:\n]*:\s+{pattern}$\n?", "", docstring)
    return re.sub(r"(?m)^Args:\s*(?=^\S|\Z)", "", docstring).strip()


def _build_field(
    parameter: inspect.Parameter, hints: Json, description: str | None
) -> tuple[Any, Any]:
    if parameter.name not in hints or parameter.kind not in _KEYWORD_KINDS:
        raise TypeError(f"The tool parameter {parameter} needs a type hint and a name of its own.")
    options: Json = {"alias": parameter.name} | (
        {"description": description} if description else {}
    )
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[hints[parameter.name], pydantic.Field(**options)], default
