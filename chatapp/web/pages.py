"""Responses with a full page or a photo, and their security headers."""

from typing import Any
from urllib.parse import urlsplit

from flask import Response, current_app, render_template
from jinja2 import TemplateNotFound

from chatapp.runtime import get_runtime
from chatapp.web.view import View

HOST_LAYOUT = "chatapp/layout.html"


def build_content_security_policy(frame_ancestors: str) -> str:
    runtime = get_runtime()
    scheme, logo_host, *_ = urlsplit(runtime.settings.logo_url or "")
    logo_origins = [f"{scheme or 'https'}://{logo_host}"] if logo_host else []
    image_sources = " ".join(["'self'", "data:", "blob:", *logo_origins, *runtime.image_origins])
    return (
        f"default-src 'self'; img-src {image_sources}; object-src 'none'; base-uri 'none'; "
        f"form-action 'self'; frame-ancestors {frame_ancestors}"
    )


def render_page(template: str, **context: Any) -> Response:
    """Unlike a fragment, a page also gets the variables of the host's context processors."""
    host_context: dict[str, Any] = {}
    current_app.update_template_context(host_context)
    html = View().render_template(template, host_context, banner=get_runtime().banner, **context)
    policy = build_content_security_policy(_get_frame_ancestors())
    return Response(html, headers={"Content-Security-Policy": policy})


def render_chat_page(**context: Any) -> Response:
    """Render the chat's own page, inside the host's layout if that exists."""
    try:
        current_app.jinja_env.get_template(HOST_LAYOUT)
    except TemplateNotFound:
        return render_page("chatapp/page.html", **context)
    view = View()
    html = render_template(
        HOST_LAYOUT,
        chat_head=view.render_template("chatapp/page/head.html", **context),
        chat_body=view.render_template(
            "chatapp/page/body.html", banner=view.runtime.banner, **context
        ),
        chat_title=view.translator.name,
    )
    # The host's layout loads its own resources, so the rest of the policy is the host's to set.
    policy = f"frame-ancestors {_get_frame_ancestors()}"
    return Response(html, headers={"Content-Security-Policy": policy})


def create_photo_response(jpeg: bytes) -> Response:
    headers = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}
    return Response(jpeg, mimetype="image/jpeg", headers=headers)


def _get_frame_ancestors() -> str:
    return " ".join(["'self'", *get_runtime().settings.allowed_origins])
