"""Signing in with a link, and signing out."""

from flask import Blueprint, Response, abort, redirect, request
from flask.typing import ResponseReturnValue

from chatapp.desk import accounts, presence
from chatapp.desk.audit_log import record_action
from chatapp.runtime import get_runtime
from chatapp.web.headers import set_cookie
from chatapp.web.staff.authentication import SESSION_COOKIE, authenticate_staff
from chatapp.web.staff.pages import get_inbox_url, render_notice, render_staff_page

blueprint = Blueprint("sign_in", __name__)


@blueprint.route("/sign-in/<token>", methods=["GET", "POST"])
def sign_in(token: str) -> ResponseReturnValue:
    runtime, inbox_url = get_runtime(), get_inbox_url()
    if runtime.identify_staff:
        abort(404)
    with runtime.database.read() as db:
        account = accounts.find_account(db, "link", token)
    # Mail and chat clients fetch a link to preview it, which must not consume the token.
    is_user_initiated = request.method == "POST" or request.headers.get("Sec-Fetch-User") == "?1"
    if account and not is_user_initiated:
        return render_staff_page("sign_in.html")
    if account:
        with runtime.database.write() as db:
            if session := accounts.create_session(db, token):
                record_action(db, account, "signed in")
                response = redirect(inbox_url, 303)
                set_cookie(
                    response, SESSION_COOKIE, session, accounts.SESSION_TTL_SECONDS, inbox_url
                )
                return response
    if authenticate_staff():  # They have bookmarked the link.
        return redirect(inbox_url, 303)
    hint = "A sign-in link works once, within a day. Ask for a new one."
    return render_notice(403, "This link no longer works", hint)


@blueprint.post("/sign-out")
def sign_out() -> Response:
    session = request.cookies.get(SESSION_COOKIE, "")
    with get_runtime().database.write() as db:
        if account := accounts.find_account(db, "session", session):
            accounts.delete_session(db, session)
            presence.mark_offline(db, account.id)
            record_action(db, account, "signed out")
    response = render_notice(200, "You have signed out", "To come back, ask for a new link.")
    response.delete_cookie(SESSION_COOKIE, get_inbox_url())
    return response
