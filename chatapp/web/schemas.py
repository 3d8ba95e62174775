"""The schemas of JSON request bodies."""

from typing import Annotated, Any

from flask import request
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import from_json

from chatapp.conversations.events import ToolResult
from chatapp.conversations.results import create_result
from chatapp.errors import RequestError, format_validation_error

Id = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,128}$")]


class Schema(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel)


class VisitorBody(Schema):
    identity: str | None = None  # The shop's JWT for a customer. None asks for a guest's token.


class StorePage(Schema):
    url: str
    title: str = ""


class QuestionBody(Schema):
    text: str
    photos: list[str] = []  # Data URLs.
    page: StorePage | None = None
    id: Id | None = None


class RatingBody(Schema):
    helpful: bool
    comment: str | None = None


class ClientToolResult(Schema):
    tool_call_id: Id
    result: Any = None
    error: str | None = None

    def to_event(self) -> ToolResult:
        if self.error is not None:
            return create_result(self.tool_call_id, self.error, "failed")
        return create_result(self.tool_call_id, self.result)


class ResumeBody(Schema):
    approved: list[Id] = []
    rejected: list[Id] = []
    client_tool_results: list[ClientToolResult] = []

    @model_validator(mode="before")
    @classmethod
    def _reject_misspelled_keys(cls, data: dict[str, Any]) -> dict[str, Any]:
        if data and data.keys().isdisjoint(map(to_camel, cls.model_fields)):
            raise ValueError("Expected approved, rejected or clientToolResults")
        return data


def parse_json[S: Schema](schema: type[S], text: bytes | str | None = None) -> S:
    """Parse `text`, or by default the request's body. Raise `RequestError` if it is invalid."""
    try:
        text = request.get_data(cache=False) if text is None else text
        data = from_json(text or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise RequestError("bad_request", f"The body is not valid JSON: {error}") from None
    return validate_data(schema, data)


def validate_data[S: Schema](schema: type[S], data: object) -> S:
    if not isinstance(data, dict):
        raise RequestError("bad_request", "Expected a JSON object")
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        raise RequestError("bad_request", format_validation_error(error)) from None
