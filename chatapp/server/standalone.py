"""The chat as a standalone Flask app, configured by environment variables."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from flask import Flask

from chatapp.chat import Chat
from chatapp.db.location import get_standalone_database_url
from chatapp.errors import SettingsError
from chatapp.settings import get_standalone_instance_path
from chatapp.web import health
from chatapp.web.help_articles import redirect_to_store

# gunicorn shuts down on this exit code. On most others it respawns the worker forever.
BOOT_ERROR_EXIT_CODE = 3


def create_base_app(name: str) -> Flask:
    """Return an app with logging and root-level health checks, ready for `Chat.init_app`."""
    logging.basicConfig(format="%(asctime)s [%(process)d] %(levelname)s %(name)s %(message)s")
    logging.getLogger("chatapp").setLevel(logging.INFO)
    app = Flask(
        name,
        static_folder=None,
        template_folder=None,
        instance_path=str(get_standalone_instance_path()),
    )
    app.register_blueprint(health.blueprint)  # Load balancers expect these at the root.
    return app


@contextmanager
def exit_on_bad_settings() -> Iterator[None]:
    """On SettingsError, print its message without a traceback, and shut gunicorn down."""
    try:
        yield
    except SettingsError as error:
        sys.stderr.write(f"{error}\n")  # One write, so concurrent workers' lines do not interleave.
        sys.exit(BOOT_ERROR_EXIT_CODE)


def create_app() -> Flask:
    """Return the app of `chatapp serve`.

    A running gunicorn master imports this by name at each SIGHUP, so it must not move.
    """
    app = create_base_app(__name__)
    with exit_on_bad_settings():
        app.config["CHAT_DATABASE_URL"] = get_standalone_database_url()
        Chat().init_app(app)
    app.register_error_handler(404, redirect_to_store)
    return app
