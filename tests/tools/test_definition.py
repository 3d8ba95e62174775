"""Tool definitions: the schema that a signature yields, and the declarations that are rejected."""

import json
import math
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import pytest
from flask import current_app
from markupsafe import Markup
from pydantic import BaseModel, Field

from chatapp import Context
from chatapp.testing import ToolCall
from tests.support.app import call_tools


class Post(BaseModel):
    kind: Literal["post"]


class Pickup(BaseModel):
    kind: Literal["pickup"]
    day: date


class Cat(BaseModel):
    kind: Literal["cat"]
    gt: Annotated[int | float, Field(le=9, multiple_of=3)]


class Dog(BaseModel):
    kind: Literal["dog"]
    puppies: list[Dog] = Field([], json_schema_extra={"x-order": 1, "required": True})


class Parcel(BaseModel):
    größe: int


class Reason(Enum):
    DAMAGED = "damaged"


def send_parcel(
    ctx: Context,
    method: Annotated[Post | Pickup, Field(discriminator="kind")],
    copy: Annotated[int, Field(ge=1)] = 1,  # Shadows BaseModel.copy.
) -> list[object]:
    """Send it.

    Args:
        copy: How many.

    Never on a Sunday.
    """
    return [method.day.strftime("%A"), copy, current_app.name, ctx.conversation_id]


def place_order(
    amount: Annotated[int | float, Field(gt=0)],
    day: Annotated[date, Field(ge=date(2027, 1, 1))] | None = None,
    price: Annotated[Decimal, Field(lt=Decimal("9.5"), decimal_places=2)] = Decimal(1),
    limit: Annotated[int | float, Field(le=math.inf)] = math.inf,
    note: Annotated[str, Field(json_schema_extra={"example": {"gt": 1}})] = "",
    pets: dict[str, Annotated[Cat | Dog, Field(discriminator="kind")]] | None = None,
) -> str:
    return "Ordered."


def get_sent_definition(claude, customer):
    """Return the only tool definition in a model request. The fake rejects what the API would."""
    claude.reply("Hi")
    assert customer.ask().done
    [definition] = claude.requests[0].body["tools"]
    return definition


def test_schema_is_derived_from_type_hints_and_docstring(chat, claude, customer):
    chat.tool(send_parcel)
    definition = get_sent_definition(claude, customer)
    assert definition["description"] == "Send it.\n\nNever on a Sunday."
    assert definition["input_schema"]["required"] == ["method"]
    assert definition["input_schema"]["properties"]["copy"] == {
        "type": "integer",
        "minimum": 1,
        "default": 1,
        "description": "How many.",
    }


def test_tool_receives_parsed_arguments_and_context(chat, claude, customer):
    chat.tool(send_parcel)
    call = ToolCall("send_parcel", {"method": {"kind": "pickup", "day": "2027-01-04"}})
    [result] = call_tools(claude, customer, call)
    assert json.loads(result["content"]) == ["Monday", 1, "host", customer.conversation_id]


def test_schema_contains_only_standard_keywords(chat, claude, customer):
    chat.tool(place_order)
    schema = get_sent_definition(claude, customer)["input_schema"]
    properties, cat_properties = schema["properties"], schema["$defs"]["Cat"]["properties"]
    assert properties["amount"]["exclusiveMinimum"] == 0
    assert list(properties["limit"]) == ["anyOf"]
    assert properties["day"]["anyOf"][0] == {"type": "string", "format": "date"}
    assert properties["note"]["examples"] == [{"gt": 1}]
    assert (cat_properties["gt"]["maximum"], cat_properties["gt"]["multipleOf"]) == (9, 3)
    assert "required" not in schema["$defs"]["Dog"]["properties"]["puppies"]


def test_constraint_on_union_is_enforced(chat, claude, customer):
    chat.tool(place_order)
    calls = [ToolCall("place_order", {"amount": amount}) for amount in (0, 1.5)]
    invalid, valid = call_tools(claude, customer, *calls)
    assert "greater than 0" in invalid["content"] and valid["content"] == "Ordered."


def untyped_tool(sku): ...
def typed_tool(sku: str): ...
def generator_tool(sku: str):
    yield


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (untyped_tool, {}, "type hint"),
        (generator_tool, {}, "not yield"),
        (typed_tool, {"approval": "Buy {other}?"}, "not a parameter"),
        (typed_tool, {"approval": True}, "approval"),
        (typed_tool, {"status": lambda skew: skew}, "not a parameter"),
        (typed_tool, {"timeout": timedelta(seconds=5)}, "timeout"),
        (typed_tool, {"timeout": math.inf}, "finite"),
        (typed_tool, {"card": Path("card.html")}, "card"),
        (partial(typed_tool), {}, "named function"),
        (typed_tool, {"aproval": "Sure?"}, "aproval"),
    ],
)
def test_invalid_declaration_raises_type_error(chat, function, options, message):
    with pytest.raises(TypeError, match=message):
        chat.tool(**options)(function)


def non_ascii_parameter_tool(größe: int): ...
def non_ascii_field_tool(parcels: list[Parcel]): ...


@pytest.mark.parametrize("function", [non_ascii_parameter_tool, non_ascii_field_tool])
def test_non_ascii_parameter_name_raises_type_error(chat, function):
    with pytest.raises(TypeError, match="'größe' cannot name a tool's parameter"):
        chat.tool(function)


@pytest.mark.parametrize(
    "approval",
    [
        "Return as {reason}?",
        lambda ctx, reason: Markup("Return as {}?\ud800").format(reason.value),
    ],
    ids=["template", "function"],
)
def test_approval_prompt_formats_enum_argument(chat, claude, customer, approval):
    @chat.tool(approval=approval)
    def return_item(context: Context | None, reason: Reason) -> None: ...

    claude.reply(ToolCall("return_item", {"reason": "damaged"}))
    assert customer.ask().awaiting == "approval"
    assert "Return as damaged?" in customer.get_page()


def test_return_annotation_may_be_undefined_at_runtime(chat, claude, customer):
    @chat.tool
    def check_stock(sku: str) -> ImportedOnlyForTypeChecking:  # noqa: F821
        return sku

    [result] = call_tools(claude, customer, ToolCall("check_stock", {"sku": "A"}))
    assert result["content"] == "A"
