"""The scripted model: keywords select a tool, and the tool's real result fills in the reply."""

import json
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

from chatapp.demo.messages import translate
from chatapp.demo.question import Question, parse_question
from chatapp.testing import Item, Request, Text, ToolCall, Wait


def generate_response(request: Request) -> Iterator[Item]:
    """Yield one response to `request`: either text or a tool call."""
    model, last_block = ScriptedModel(request), request.messages[-1]["content"][-1]
    # A new question can follow an open call's result in the same message, and takes precedence.
    result = request.results[-1] if last_block["type"] == "tool_result" else None
    if result and not result["name"].startswith("transfer_to"):
        output: str | ToolCall = model.describe_result(result)
    else:
        output = model.answer_question(parse_question(request))
    yield Wait(0.4)
    yield Text(output, size=5, pace=0.025) if isinstance(output, str) else output


class ScriptedModel:
    """Uses only what Claude would receive: the system prompt, the tools and the messages."""

    def __init__(self, request: Request) -> None:
        self._tools = request.tools
        self._is_guest = "The customer is a guest" in request.system
        self._language = "de" if "Their chat is in German" in request.system else "en"

    def answer_question(self, question: Question) -> str | ToolCall:
        """Return the text or tool call that responds to `question`."""
        topic = question.topic
        if topic == "person":
            return ToolCall("offer_person")
        if question.has_photos and topic in ("product", None):
            return self._translate("photo")
        if question.passages and topic in ("policy", "help", None):
            return self._quote_passage(question.passages)
        if topic in ("thanks", None):
            return self._translate(topic or "about")
        agent = "returns" if topic == "return" else "support"
        if f"transfer_to_{agent}" in self._tools:
            return ToolCall(f"transfer_to_{agent}")
        return self._select_tool_call(question)

    def describe_result(self, result: dict[str, Any]) -> str:
        """Return the text that describes the tool `result`."""
        name, content = result["name"], result["content"]
        if result.get("is_error"):
            return self._translate(self._get_error_key(name, content))
        if name == "offer_person":
            return self._translate("person")
        if name == "get_cart":
            return self._format_cart(content)
        data = json.loads(content)
        match name:
            case "search_help":
                return self._quote_passage(data) if data else self._translate("unknown")
            case "search_products" if len(data["products"]) == 1:
                return self._translate("product", **data["products"][0])
            case "search_products":
                return self._translate("products")
            case "start_return":
                return self._translate("return_started", **data)
            case "cancel_order":
                return self._translate("cancelled", **data)
        return self._translate("orders") if "orders" in data else self._describe_order(data)

    def _select_tool_call(self, question: Question) -> str | ToolCall:
        number, email = question.number, question.email
        match question.topic:
            case "return" | "cancel" | "orders" if self._is_guest:
                return self._translate("sign_in")
            case "return" | "cancel" if not number:
                return self._translate(f"which_to_{question.topic}")
            case "return":
                return ToolCall("start_return", {"order_id": number})
            case "cancel":
                return ToolCall("cancel_order", {"order_id": number})
            case "order" if self._is_guest and not (number and email):
                return self._translate("guest_details")
            case "order":
                return ToolCall("lookup_order", {"order_id": number or "1001", "email": email})
            case "orders":
                return ToolCall("lookup_order")
            case "cart":
                return ToolCall("get_cart")
            case "product":
                return ToolCall("search_products", {"query": question.product or ""})
        if "search_help" not in self._tools:  # CHAT_HELP is empty.
            return self._translate("unknown")
        return ToolCall("search_help", {"query": question.text})

    def _get_error_key(self, name: str, content: str) -> str:
        """Return the follow-up message's key. The call's card already shows the error."""
        if '"rejected"' in content:
            return "left_alone"
        if name == "get_cart":
            return "no_cart"
        if "outcome is unknown" in content:
            return "unsure"
        if name in ("search_products", "search_help"):
            return "try_a_product" if name == "search_products" else "unknown"
        return "try_as_guest" if self._is_guest else "try_my_orders"

    def _quote_passage(self, passages: list[dict[str, str]]) -> str:
        """Quote a passage with a link, which makes the chat list it under "Sources"."""
        is_german = self._language == "de"
        matches = (passage for passage in passages if ("/de/" in passage["url"]) == is_german)
        return self._translate("quote", **next(matches, passages[0]))

    def _describe_order(self, order: dict[str, Any]) -> str:
        status = order["status"].replace(" ", "_")
        delivery_date = order["estimated_delivery"]
        weekday = (
            delivery_date
            and self._translate("weekdays").split()[date.fromisoformat(delivery_date).weekday()]
        )
        text = self._translate(f"is_{status}", **order, weekday=weekday)
        return f"{text}\n\n{self._translate('anything_else')}"

    def _format_cart(self, content: str) -> str:
        """Format the cart as a table. `content` comes from the browser, so it is untrusted."""
        try:
            cells = [
                (item["name"], item["quantity"], f"${item['price']}")
                for item in json.loads(content)
            ]
        except ValueError, TypeError, KeyError:
            return self._translate("no_cart")
        rows = "\n".join(f"| {' | '.join(map(_escape_markdown, row))} |" for row in cells)
        return self._translate("cart", rows=rows) if rows else self._translate("empty_cart")

    def _translate(self, key: str, /, **values: object) -> str:
        return translate(self._language, key, **values)


def _escape_markdown(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<|~]", r"\\\g<0>", " ".join(str(value).split()))
