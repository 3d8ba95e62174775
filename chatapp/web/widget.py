"""The scripts that a store page loads, and the frame that they open.

The routes under `widget/` are modules that the loader imports on demand.
"""

import json
import re

from flask import Blueprint, Response, request

from chatapp.conversations.queries import find_conversation
from chatapp.errors import DatabaseUnavailableError
from chatapp.runtime import get_runtime
from chatapp.web.assets import create_static_response, minify_module
from chatapp.web.colors import get_text_color
from chatapp.web.headers import get_translator
from chatapp.web.pages import render_page

SHORT_CACHE = "public, max-age=300"
_CURSOR = re.compile(r"([0-9a-f]{24})\.([0-9]{1,9})")

blueprint = Blueprint("widget", __name__)


@blueprint.get("/widget.js")
def serve_loader() -> Response:
    """It embeds the labels in the browser's language, which is usually also the store page's."""
    accent = get_runtime().settings.accent
    arguments = f"{_encode_literals(accent, get_text_color(accent))},{_encode_labels()}"
    body = minify_module("widget.js")
    return _create_script_response(f"((accent,textColor,language,texts)=>{{{body}}})({arguments});")


@blueprint.get("/widget/texts.js")
def serve_labels() -> Response:
    return _create_script_response(f"export const[language,texts]=[{_encode_labels()}];")


@blueprint.get("/widget/panel.js")
def serve_panel() -> Response:
    values = _encode_literals(get_translator().name, get_runtime().settings.allowed_origins)
    return _create_script_response(
        f"const[name,origins]=[{values}];{minify_module('widget-panel.js')}"
    )


@blueprint.get("/widget/news.js")
def check_for_updates() -> Response:
    """This needs no token: it only tells someone who knows a conversation's id that it changed."""
    has_updates = False
    if cursor := _CURSOR.fullmatch(request.args.get("seen", "")):
        try:
            with get_runtime().database.read() as db:
                conversation = find_conversation(db, cursor[1])
        except DatabaseUnavailableError:
            conversation = None  # The next store page asks again.
        has_updates = conversation is not None and conversation.version > int(cursor[2])
    script = f"export const hasUpdates={_encode_literals(has_updates)};"
    return _create_script_response(script, "no-store")


@blueprint.get("/frame")
def show_frame() -> Response:
    """It is empty until the store page identifies the visitor, so it needs no cookie."""
    origins = " ".join(get_runtime().settings.allowed_origins)
    response = render_page("chatapp/page.html", framed=True, origins=origins)
    response.add_etag()
    response.cache_control.no_cache = True
    response.make_conditional(request)
    return response


def _create_script_response(script: str, cache_control: str = SHORT_CACHE) -> Response:
    response = create_static_response(script.encode(), "text/javascript", cache_control)
    response.vary.add("Accept-Language")
    # An origin that is not allowed may load these too, so that its console can explain the error.
    response.access_control_allow_origin = "*"
    return response


def _encode_labels() -> str:
    translate = get_translator()
    labels = {key: translate(key) for key in ("open_chat", "unread", "chat_down")}
    return _encode_literals(translate.tag.partition("-")[0], labels)


def _encode_literals(*values: object) -> str:
    """Return `values` as comma-separated JavaScript literals."""
    return json.dumps(values, ensure_ascii=False, separators=(",", ":"))[1:-1]
