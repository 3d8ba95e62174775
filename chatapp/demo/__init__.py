"""A small shop that demonstrates the chat. Without an API key it uses a scripted model."""

import logging
import os
from pathlib import Path

from flask import Flask

from chatapp import Chat
from chatapp.demo import staff, storefront
from chatapp.demo.assistant import INSTRUCTIONS, add_tools
from chatapp.demo.messages import MESSAGES
from chatapp.demo.orders import OrderRepository
from chatapp.demo.script import generate_response
from chatapp.server.standalone import create_base_app, exit_on_bad_settings
from chatapp.testing import FakeClaude

logger = logging.getLogger("chatapp.demo")

# Environment variables override these, and any other setting.
DEFAULT_SETTINGS = {
    "CHAT_NAME": "Fernhill Outfitters",
    "CHAT_GREETING": MESSAGES["en"]["chat"]["greeting"],
    "CHAT_SUGGESTIONS": MESSAGES["en"]["chat"]["suggestions"],
    "CHAT_LANGUAGES": "en,de",
    "CHAT_HELP": str(Path(__file__).with_name("help")),
}
# The demo signs anyone in, so it ignores settings that give access to a real shop's data or keys.
IGNORED_SETTING_PREFIXES = (
    "CHAT_DATABASE_URL",
    "CHAT_SECRET_KEY",
    "CHAT_ORDERS",
    "CHAT_SHOPIFY_",
    "CHAT_WOOCOMMERCE_",
)


def create_app() -> Flask:
    """Create the shop, with the chat at /chat and all data in instance/demo.db."""
    app = create_base_app(__name__)
    texts = {"en": MESSAGES["en"]["names"], "de": MESSAGES["de"]["chat"] | MESSAGES["de"]["names"]}
    defaults = DEFAULT_SETTINGS | {"CHAT_TEXTS": texts}
    app.config.update({name: os.environ.get(name, value) for name, value in defaults.items()})
    for name in os.environ:
        if name.startswith(IGNORED_SETTING_PREFIXES):
            logger.warning("The demo ignores %s, because it uses only its own data.", name)
            app.config[name] = None
    app.config["CHAT_DATABASE_URL"] = f"sqlite:///{app.instance_path}/demo.db"
    is_scripted = not os.environ.get("ANTHROPIC_API_KEY")
    if is_scripted:
        app.config.update(FakeClaude(generate_response, record=False).start().settings)

    chat = Chat(
        INSTRUCTIONS, identify=storefront.get_current_customer, staff=staff.get_current_staff
    )
    with exit_on_bad_settings():
        runtime = chat.init_app(app)
    add_tools(chat, OrderRepository(runtime.blobs))
    if is_scripted:
        runtime.banner = "A scripted model. Set ANTHROPIC_API_KEY for Claude."
    app.register_blueprint(storefront.blueprint)
    staff.register_inbox_link(app, runtime.blobs)
    return app
