"""What a request's headers say about its origin, client and language, and setting cookies."""

from flask import request
from werkzeug import Response

from chatapp.locales import Translator
from chatapp.runtime import get_runtime


def is_cross_origin() -> bool:
    """Return whether a browser reports that the request comes from another origin."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    # Browsers send no Sec-Fetch-Site over plain HTTP.
    return request.origin is not None and request.origin.partition("://")[2] != request.host


def is_script_request() -> bool:
    """Return whether our page's script sent the request. It always sends its cursor."""
    return "Chat-Seen" in request.headers


def get_bearer_token() -> str | None:
    authorization = request.authorization
    return (authorization.token or "") if authorization and authorization.type == "bearer" else None


def get_translator() -> Translator:
    """Return the translator for the `lang` parameter, or else for Accept-Language."""
    preferred_tags = request.args.get("lang"), *request.accept_languages.values()
    return get_runtime().languages.get_translator(*preferred_tags)


def set_cookie(response: Response, name: str, value: str, max_age: int, path: str) -> None:
    """It is HttpOnly. It is Lax and not Strict, so that a link in a mail opens signed in."""
    secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
    response.set_cookie(
        name, value, max_age, path=path, secure=secure, httponly=True, samesite="Lax"
    )
