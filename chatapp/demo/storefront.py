"""The shop's pages, and its customer authentication."""

import secrets
from functools import partial

from flask import Blueprint, Response, g, redirect, render_template, request
from flask.typing import ResponseReturnValue

from chatapp import Customer
from chatapp.demo.catalog import get_products
from chatapp.demo.messages import MESSAGES, translate
from chatapp.demo.staff import get_current_staff

SHOPPER_COOKIE = "demo_shopper"
SIGNED_OUT_COOKIE = "demo_signed_out"
LANGUAGE_COOKIE = "demo_language"
COOKIE_MAX_AGE_SECONDS = 30 * 86_400

blueprint = Blueprint("store", __name__, template_folder="templates", static_folder="static")


def get_current_customer() -> Customer | None:
    """Return Sam, the sample customer, with a separate ID for each browser."""
    customer_id = _get_cookie(SHOPPER_COOKIE)
    if not (customer_id.isascii() and customer_id.isalnum()) or _get_cookie(SIGNED_OUT_COOKIE):
        return None
    return Customer(id=customer_id, email=f"sam+{customer_id[:6].lower()}@example.com")


@blueprint.get("/")
@blueprint.get("/products/<any(tent, boots, pack):slug>")
def show_products(slug: str | None = None) -> str:
    """Render the product `slug`, or all products."""
    if request.args.get("lang") in MESSAGES:
        g.cookies[LANGUAGE_COOKIE] = request.args["lang"]
    language = _get_cookie(LANGUAGE_COOKIE)
    if language not in MESSAGES:
        language = request.accept_languages.best_match(MESSAGES, "en")
    products = get_products(language)
    return render_template(
        "store.html",
        products=[products[slug]] if slug else products.values(),
        selected_product=slug and products[slug],
        language=language,
        translate=partial(translate, language),
        customer=get_current_customer(),
        staff=get_current_staff(),
    )


@blueprint.post("/account")
def switch_account() -> ResponseReturnValue:
    """Sign in or out. The customer ID is kept, so orders and chats survive a sign-out."""
    g.cookies[SIGNED_OUT_COOKIE] = request.form.get("sign_out", "") and "yes"
    return redirect("/", 303)


def _get_cookie(name: str) -> str:
    value: str = g.cookies.get(name, request.cookies.get(name, ""))
    return value


@blueprint.before_app_request
def _sign_in_new_visitor() -> None:
    g.cookies = {}  # The cookies to set on this response.
    is_page_request = request.endpoint in ("store.show_products", "chatapp.customer.chat.show_chat")
    if is_page_request and SHOPPER_COOKIE not in request.cookies:
        g.cookies[SHOPPER_COOKIE] = secrets.token_hex(16)


@blueprint.after_app_request
def _set_cookies(response: Response) -> Response:
    for name, value in g.get("cookies", {}).items():
        response.set_cookie(name, value, COOKIE_MAX_AGE_SECONDS, httponly=True, samesite="Lax")
    return response
