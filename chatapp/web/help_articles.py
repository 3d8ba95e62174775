"""The page for a help article that has no URL of its own, and redirects to the store's pages."""

import re
from urllib.parse import quote, urlencode, urlsplit

from flask import Blueprint, Response, abort, redirect, request
from flask.typing import ResponseReturnValue
from markupsafe import Markup
from werkzeug.exceptions import NotFound

from chatapp.markdown import render
from chatapp.runtime import get_runtime
from chatapp.shop.help.article import Article
from chatapp.shop.help.links import quote_url
from chatapp.shop.help.search.passages import split_markdown
from chatapp.web.headers import get_translator
from chatapp.web.pages import render_page

MAX_PART_LENGTH = 20_000  # A longer article is paginated, to bound the rendering time.

blueprint = Blueprint("help_articles", __name__)


@blueprint.get("/help/<path:path>")
def show_article(path: str) -> tuple[Response, int]:
    runtime = get_runtime()
    base_path = request.script_root + runtime.help.base_path
    if not (article := runtime.help.knowledge_base.get_article(path, base_path)):
        # An old answer may link to an article that the shop has since removed.
        return _render_document(get_translator()("help_nothing"), "", None), 404
    return _render_article(article, base_path, runtime.settings.allowed_origins), 200


def redirect_to_store(error: NotFound) -> ResponseReturnValue:
    """Handle a 404 in a standalone chat, whose own pages resolve "/pages/ski" against its host.

    The store is the first of `allowed_origins`. Without one, an article's `url` leads to its copy.
    """
    runtime = get_runtime()
    if request.method != "GET" or f"{request.path}/".startswith(f"{runtime.url_prefix}/"):
        return error
    base_path = request.script_root + runtime.help.base_path
    runtime.worker.start()  # The hook that starts it only runs under the prefix.
    path = quote(request.path, safe="/:@!$&'+,;=")
    if request.query_string:
        path += f"?{quote_url(request.query_string.decode(errors='replace'))}"
    hosted_url = runtime.help.knowledge_base.find_hosted_url(path, base_path)
    origins = runtime.settings.allowed_origins
    store = next((origin for origin in origins if urlsplit(origin).netloc != request.host), None)
    # An article's text can link to any page of the store. Only browsers follow those links.
    if store and (hosted_url or "text/html" in request.accept_mimetypes.values()):
        return redirect(store + path)
    return redirect(hosted_url) if hosted_url else error


def _render_article(article: Article, base_path: str, allowed_origins: list[str]) -> Response:
    """Render the part of `article` that the `part` query parameter selects, or abort with 404.

    The widget sets the `from` parameter to the store's page. If that is on this host or in
    `allowed_origins`, it is the back link, and is propagated to links under `base_path`.
    """
    parts = split_markdown(article.markdown, MAX_PART_LENGTH)
    part_number = request.args.get("part", 1, type=int)
    if not 1 <= part_number <= len(parts):
        abort(404)
    params = {name: request.args[name] for name in ("from", "lang") if name in request.args}
    allowed_prefixes = (request.host_url, *(f"{origin}/" for origin in allowed_origins))
    if not params.get("from", "").startswith(allowed_prefixes):
        params.pop("from", None)
    markdown = parts[part_number - 1]
    if params:
        article_link = re.compile(rf"\]\({re.escape(base_path)}[^\s)?#]*(?=\))")
        markdown = article_link.sub(lambda match: f"{match[0]}?{urlencode(params)}", markdown)
    if len(parts) > 1:
        markdown += "\n\n" + " · ".join(
            f"**{number}**"
            if number == part_number
            else f"[{number}](?{urlencode(params | {'part': number})})"
            for number in range(1, len(parts) + 1)
        )
    return _render_document(article.title, markdown, params.get("from"))


def _render_document(title: str, markdown: str, back_url: str | None) -> Response:
    prose = Markup(render(markdown))
    return render_page("chatapp/document.html", title=title, prose=prose, back=back_url)
