"""Renders messages as HTML, both for streams and for full pages."""

import logging
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from flask import request, url_for
from markupsafe import Markup, escape

from chatapp import markdown
from chatapp.conversations.answer import Answer, TextPart, ToolCall
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.events import Handoff
from chatapp.conversations.messages import Message
from chatapp.conversations.results import serialize_output
from chatapp.conversations.sources import find_sources
from chatapp.limits.throttle import HEAVY_MARKDOWN_CHARS
from chatapp.locales import Translator
from chatapp.locales.arguments import format_arguments
from chatapp.markdown import Patch
from chatapp.runtime import get_runtime
from chatapp.web.assets import get_asset_path
from chatapp.web.headers import get_bearer_token, get_translator
from chatapp.web.ip_addresses import get_client_ip

log = logging.getLogger("chatapp.web")

HEAVY_CALL_COUNT, HEAVY_HTML_CHARS = 5, 10_000  # For one answer, of which a page may have dozens.
LATE_RESULT_POLL_SECONDS = 3600  # A page polls this long for the result of an unknown call.


def get_chat_url(*, external: bool = False) -> str:
    """Return the URL of the chat's page, which ends in a slash and prefixes all other routes."""
    return url_for("chatapp.customer.chat.show_chat", _external=external)


def format_partials(patches: list[Patch]) -> str:
    """Return the patches as `<hx-partial>` elements."""
    return "".join(
        f'<hx-partial hx-target="{escape(target)}" hx-swap="{swap}">{html}</hx-partial>'
        for target, swap, html in patches
    )


def get_part_id(answer: Answer, index: int) -> str:
    """Return the DOM id of `answer.parts[index]`."""
    return f"p{answer.number}-{index}"


def is_thinking(answer: Answer) -> bool:
    """Return whether a running answer currently has neither open text nor an open call."""
    return answer.is_running and not answer.open_text and not answer.open_calls


class View:
    """Renders for one request, and stays usable after it. Templates get it as `view`."""

    is_staff_view = False

    def __init__(self, translator: Translator | None = None) -> None:
        self.runtime = runtime = get_runtime()
        self.translator = translator or get_translator()
        self.throttle = partial(runtime.cpu_throttle.throttle, get_client_ip())
        self.base_url = get_chat_url()
        # An <img> sends cookies but no bearer token, so in the widget a script fetches each photo.
        self.uses_bearer_token = get_bearer_token() is not None
        self._language_query = {"lang": self.translator.tag} if "lang" in request.args else {}
        self._url_adapter = runtime.app.create_url_adapter(request)

    def render_template(
        self, template: str, defaults: Mapping[str, Any] = frozendict(), **context: Any
    ) -> Markup:
        """`context` overrides the variables that every template gets, which override `defaults`."""
        runtime = self.runtime
        common = {"t": self.translator, "view": self, "base": self.base_url}
        common |= {"settings": runtime.settings, "offer": runtime.offer}
        compiled = runtime.templates.environment.get_template(template)
        html = compiled.render({**defaults, **common, **context})
        # A carriage return would end a line of the event stream.
        return Markup(html.replace("\r\n", "\n").replace("\r", "\n"))

    def render_partial(self, target: str, swap: str, template: str, **context: Any) -> str:
        """Return a response body that swaps one template into `target`."""
        return format_partials([Patch(target, swap, self.render_template(template, **context))])

    def url(self, path: str = "", **query: object) -> str:
        """Return a URL below the chat's prefix, keeping the request's `lang` parameter."""
        query |= self._language_query
        return f"{self.base_url}{path}?{urlencode(query)}" if query else self.base_url + path

    def get_asset_url(self, name: str) -> str:
        return self.base_url + get_asset_path(name, self.runtime.settings.accent)

    def get_photo_url(self, id: str) -> str:
        return f"{self.base_url}{'staff/' if self.is_staff_view else ''}photos/{id}"

    def render_message(self, message: Message, *, is_running: bool = False) -> Markup:
        if not isinstance(message, Answer):
            return self.render_template(f"chatapp/messages/{message.author}.html", message=message)
        answer = message if is_running else message.displayed_attempt
        with self.throttle(len(answer.calls) >= HEAVY_CALL_COUNT):
            indexes = range(len(answer.parts))
            parts = [self.render_part(answer, index, is_running=is_running) for index in indexes]
        with self.throttle(sum(map(len, parts)) >= HEAVY_HTML_CHARS):
            return self.render_answer(message, parts, is_running=is_running)

    def render_answer(self, answer: Answer, parts: list[Markup], *, is_running: bool) -> Markup:
        """Wrap an answer's rendered `parts`."""
        template = "chatapp/messages/assistant.html"
        return self.render_template(template, message=answer, parts=parts, is_running=is_running)

    def render_part(
        self, answer: Answer, index: int, *, is_running: bool, text_html: str | None = None
    ) -> Markup:
        """`text_html` is the HTML so far of a text part that is being streamed."""
        part, id = answer.parts[index], get_part_id(answer, index)
        if isinstance(part, Handoff):
            text = self._describe_handoff(part)
            return self.render_template("chatapp/handoff.html", id=id, text=text)
        if isinstance(part, TextPart):
            text_html = self._render_text(part) if text_html is None else text_html
            return Markup(f'<div class="prose" id="{id}">{text_html}</div>')
        name, input = part.request.name, part.request.input
        needs_approval = part.request.approval is not None
        is_unknown = part.result and part.result.outcome == "unknown"
        return self.render_template(
            "chatapp/call.html",
            id=id,
            call=part,
            name_key=f"tools.{name}",
            arguments=format_arguments(self.translator, name, input) if needs_approval else [],
            input_json=serialize_output(input),
            card=self._render_card(part),
            is_running=is_running,
            unknown_until=int(answer.at + LATE_RESULT_POLL_SECONDS) if is_unknown else None,
        )

    def render_footer(self, answer: Answer, *, is_running: bool) -> Markup:
        """Render an answer's finish reason, sources and buttons."""
        return self.render_template(
            "chatapp/footer.html",
            answer=answer,
            is_running=is_running,
            is_thinking=is_running and is_thinking(answer),
        )

    def get_footer_text(self, key: str) -> str:
        return self.translator(key)

    def render_sources(self, answer: Answer) -> Markup:
        sources = find_sources(answer)
        return (
            self.render_template("chatapp/sources.html", sources=sources) if sources else Markup()
        )

    def render_escalation_status(self, conversation: Conversation | None) -> Patch:
        directory = "chatapp/staff/conversation" if self.is_staff_view else "chatapp"
        html = self.render_template(
            f"{directory}/escalation_status.html", conversation=conversation
        )
        return Patch("#escalation-status", "outerHTML", html)

    def render_plain_text(self, text: str) -> Markup:
        return Markup(markdown.plain_html(text))

    def get_text_direction(self, text: str) -> str:
        return markdown.direction(text)

    def to_datetime(self, timestamp: float) -> datetime:
        return datetime.fromtimestamp(int(timestamp), UTC)

    def render_time(self, timestamp: float) -> Markup:
        """The page's script converts it to the browser's time zone."""
        value = self.to_datetime(timestamp)
        text = f"{value:%Y-%m-%d %H:%M} UTC"
        return Markup(f'<time class="quiet" datetime="{value.isoformat()}">{text}</time>')

    def generate_form_id(self) -> str:
        """Return a form's idempotency key."""
        return secrets.token_hex(8)

    def _describe_handoff(self, handoff: Handoff) -> str:
        return self.translator.format_named("handoff", f"agents.{handoff.target}")

    def _render_text(self, part: TextPart) -> str:
        state, text, label = part.state, part.text, self.translator("copy")
        render = partial(markdown.render, text, cut=state != "complete", copy_label=label)
        throttle = self.throttle(len(text) >= HEAVY_MARKDOWN_CHARS)
        if state == "open":  # It is still growing, so it is not cached.
            with throttle:
                return render()
        return self.runtime.templates.render_cached((text, state, label), render, throttle)

    def _render_card(self, call: ToolCall) -> Markup | None:
        if not ((card := call.request.card) and call.result and call.result.outcome == "ok"):
            return None
        templates = self.runtime.templates
        context = {"result": call.result.output, "input": call.request.input}
        render, data = (
            partial(self._render_in_app_context, card, context),
            serialize_output(context),
        )
        try:
            if len(data) < HEAVY_MARKDOWN_CHARS or templates.environment.auto_reload:
                return render()
            key = call.id, card, data, self.translator.tag, self.url()
            return Markup(templates.render_cached(key, render, self.throttle()))
        except Exception:
            log.exception("The card %s failed to render", card)
            return None

    def _render_in_app_context(self, template: str, context: dict[str, Any]) -> Markup:
        app_context = self.runtime.app.app_context()
        app_context.url_adapter = self._url_adapter  # For `url_for`, after the request has ended.
        with app_context:
            return self.render_template(template, **context)
