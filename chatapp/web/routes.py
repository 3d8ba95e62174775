"""The root blueprint, and the tree of blueprints below it."""

from flask import Blueprint, current_app, request

from chatapp.runtime import get_runtime
from chatapp.web import assets, health, help_articles, widget
from chatapp.web.api import routes as api
from chatapp.web.customer import routes as customer
from chatapp.web.staff import routes as staff

blueprint = Blueprint("chatapp", __name__, template_folder=assets.TEMPLATE_DIRECTORY)
for module in (customer, api, staff, widget, assets, help_articles, health):
    blueprint.register_blueprint(module.blueprint)


@blueprint.url_value_preprocessor
def prepare_request(_endpoint: str | None, _values: object) -> None:
    """This hook runs before the host's `before_request` hooks, including Flask-WTF's."""
    get_runtime().worker.start()
    if csrf := current_app.extensions.get("csrf"):
        # Our middleware checks each request's origin instead.
        csrf.exempt(current_app.blueprints[request.blueprint or ""])
