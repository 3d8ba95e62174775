"""Scripts and stylesheets: bundled and compressed once, and served under a content hash."""

import gzip
import re
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from posixpath import normpath
from typing import NamedTuple

import brotli
import rjsmin
from flask import Blueprint, Response, abort, request

from chatapp.runtime import get_runtime
from chatapp.web.colors import build_accent_css
from chatapp.web.styles import scope_css

# A wheel has these directories inside the package, and a checkout has them beside it.
_PACKAGE = Path(__file__).parent.parent
_ROOT = _PACKAGE if (_PACKAGE / "static").is_dir() else _PACKAGE.parent
STATIC_DIRECTORY, TEMPLATE_DIRECTORY = _ROOT / "static", _ROOT / "templates"

VENDOR_SCRIPTS = ["vendor/htmx.min.js", "vendor/hx-sse.min.js"]

# Each builds one asset's text from CHAT_ACCENT.
MANIFEST: frozendict[str, Callable[[str], str]] = frozendict(
    {
        "chat.js": lambda _: _bundle_script("page/main.js"),
        "frame.js": lambda _: _bundle_script("page/frame.js"),
        "chat.css": lambda accent: scope_css(build_accent_css(accent) + _read_files("chat.css")),
        # An empty chat needs none of these rules.
        "deferred.css": lambda _: scope_css(
            _read_files("cards.css", "shop.css", "prose.css", "extras.css")
        ),
        "staff.js": lambda _: _bundle_script("staff/main.js"),
        "conversation.js": lambda _: _bundle_script("staff/conversation.js"),
        "staff.css": lambda _: _read_files(
            "staff.css", "staff/overview.css", "staff/conversation.css"
        ),
    }
)

_IMPORT = re.compile(r'^import [^"]*"(\..+)";$', re.M)
_MODULE_SYNTAX = re.compile(f"{_IMPORT.pattern}|^export ", re.M)

blueprint = Blueprint("assets", __name__)


class Asset(NamedTuple):
    content: bytes
    digest: str


@blueprint.get("/chat-assets/<digest>/<name>")
def serve_asset(digest: str, name: str) -> Response:
    if name not in MANIFEST:
        abort(404)
    asset = build_asset(name, get_runtime().settings.accent)
    # During a deploy, another release's page may ask. It gets this version, and must not cache it.
    cache_control = "public, max-age=31536000, immutable" if digest == asset.digest else "no-store"
    mimetype = "text/css" if name.endswith(".css") else "text/javascript"
    return create_static_response(asset.content, mimetype, cache_control)


def get_asset_path(name: str, accent: str) -> str:
    """Return the asset's path, relative to the chat's prefix."""
    return f"chat-assets/{build_asset(name, accent).digest}/{name}"


@cache
def build_asset(name: str, accent: str) -> Asset:
    content = MANIFEST[name](accent).encode()
    return Asset(content, sha256(content).hexdigest()[:10])


def create_static_response(content: bytes, mimetype: str, cache_control: str) -> Response:
    """Compress `content` if the client accepts that. Each distinct `content` is cached."""
    encoding = request.accept_encodings.best_match(["br", "gzip"])
    response = Response(_compress(content, encoding) if encoding else content, mimetype=mimetype)
    response.headers.update({"Cache-Control": cache_control, "Vary": "Accept-Encoding"})
    if encoding:
        response.content_encoding = encoding
    return response


@cache
def minify_module(name: str) -> str:
    """Return a script that is loaded with `import()`, and so keeps its exports."""
    return str(rjsmin.jsmin(_read_files(name)))


@cache
def _compress(content: bytes, encoding: str) -> bytes:
    if encoding == "br":
        return bytes(brotli.compress(content, lgwin=17))  # A small window takes little memory.
    return gzip.compress(content, mtime=0)


def _bundle_script(entry_point: str) -> str:
    """Join a module and its imports in one scope, with an htmx that the host's page cannot see."""
    modules = rjsmin.jsmin(_MODULE_SYNTAX.sub("", _read_files(*_resolve_imports(entry_point))))
    # The host may have its own htmx, so ours reads another meta tag and processes no markup.
    htmx = ";\n".join(map(_read_files, VENDOR_SCRIPTS))
    htmx = htmx.replace('"htmx-config"', '"chat-htmx-config"') + ";\nhtmx.initialize = () => {};"
    return f'(() => {{\n{htmx}\n(() => {{\n"use strict";\n{modules}\n}})();\n}})();'


@cache
def _resolve_imports(name: str) -> list[str]:
    """Return a module and its transitive imports, in dependency order."""
    direct = [normpath(f"{name}/../{path}") for path in _IMPORT.findall(_read_files(name))]
    transitive = [dependency for path in direct for dependency in _resolve_imports(path)]
    return list(dict.fromkeys([*transitive, name]))


def _read_files(*names: str) -> str:
    return "\n".join((STATIC_DIRECTORY / name).read_text("utf-8") for name in names)
