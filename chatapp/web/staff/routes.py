"""The blueprint of the staff pages, with its access checks, headers and error responses."""

from flask import Blueprint, Response, request

from chatapp.runtime import get_runtime
from chatapp.web.errors import report_error
from chatapp.web.headers import is_cross_origin, is_script_request
from chatapp.web.middleware import register_middleware
from chatapp.web.pages import build_content_security_policy
from chatapp.web.staff import conversation, help, inbox, personal_data, reports, sign_in
from chatapp.web.staff.authentication import authenticate_staff, has_staff
from chatapp.web.staff.pages import get_staff_translator, render_notice

SECURITY_HEADERS = frozendict(
    {
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "X-Frame-Options": "DENY",
    }
)
EMBEDDING_DESTINATIONS = ("iframe", "frame", "embed", "object")

protected = Blueprint("protected", __name__)
for module in (inbox, conversation, reports, personal_data, help):
    protected.register_blueprint(module.blueprint)

blueprint = Blueprint("staff", __name__, url_prefix="/staff")
blueprint.register_blueprint(sign_in.blueprint)
blueprint.register_blueprint(protected)


@blueprint.before_request
def check_origin() -> Response | None:
    """Another site may only link to a page, as a ticket does."""
    if not has_staff():
        return Response("Not Found", 404, mimetype="text/plain")
    destination = request.headers.get("Sec-Fetch-Dest")
    is_navigation = request.method == "GET" and destination == "document"
    if destination in EMBEDDING_DESTINATIONS or (is_cross_origin() and not is_navigation):
        return render_notice(403, "Refused", "Another site sent this request. Nothing was done.")
    return None


@protected.before_request
def require_staff() -> Response | None:
    if authenticate_staff():
        return None
    if get_runtime().identify_staff:
        hint = "Sign in to the shop with a staff account, and then open this page again."
    else:
        hint = "Ask whoever runs the chat for a sign-in link."
    return render_notice(403, "Staff only", hint)


@protected.after_request
def mark_script_response(response: Response) -> Response:
    if is_script_request() and (response.status_code in (200, 404) or request.method == "POST"):
        response.headers["Chat-Reply"] = "1"  # Distinguishes our responses from a proxy's.
    return response


@blueprint.after_request
def add_security_headers(response: Response) -> Response:
    policy = build_content_security_policy("'none'")
    response.headers.update({**SECURITY_HEADERS, "Content-Security-Policy": policy})
    return response


def handle_error(error: Exception) -> Response:
    code, message, status, headers = report_error(error, get_staff_translator())
    if code == "not_found":  # The customer's text suggests a reload, which would not help here.
        message = "There is no such conversation. It may have been deleted."
    response = render_notice(status, "Not found" if status == 404 else "Not done", message)
    response.headers.update(headers)
    return response


register_middleware(blueprint, handle_error)
