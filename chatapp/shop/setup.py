"""Configuration of the order source, help sources and helpdesk from the settings."""

from collections.abc import Iterator
from contextlib import contextmanager

from chatapp.desk.smtp import SmtpMailer
from chatapp.errors import SettingsError
from chatapp.runtime import Runtime
from chatapp.shop.connectors import shopify, woocommerce
from chatapp.shop.help import Help
from chatapp.shop.orders.exports import OrderFile
from chatapp.shop.orders.source import OrderSource
from chatapp.shop.orders.tool import add_order_source


def configure_shop(runtime: Runtime) -> None:
    """Add the features that `runtime.settings` enables. Raise `SettingsError` if one is invalid."""
    settings = runtime.settings
    if sum(map(bool, [settings.shopify_url, settings.woocommerce_url, settings.orders])) > 1:
        raise SettingsError(
            "Set only one of CHAT_SHOPIFY_URL, CHAT_WOOCOMMERCE_URL and CHAT_ORDERS."
        )
    runtime.help = Help(runtime)  # Even with no sources, since staff can write answers.
    shopify.configure_connector(runtime)
    woocommerce.configure_connector(runtime)
    if settings.orders:
        order_file = OrderFile(settings.orders)
        add_order_source(runtime.agents.builtin, OrderSource(order_file.search))
        runtime.checks["Orders"] = order_file.get_summary
    for entry in dict.fromkeys(settings.help):
        with _attribute_errors_to("CHAT_HELP"):
            runtime.help.add_configured_source(entry)
    if settings.smtp_url or settings.helpdesk_email:
        if not (settings.smtp_url and settings.helpdesk_email):
            raise SettingsError("Set both CHAT_SMTP_URL and CHAT_HELPDESK_EMAIL, or neither.")
        sender = settings.sender_email or settings.helpdesk_email
        with _attribute_errors_to("CHAT_SMTP_URL, CHAT_HELPDESK_EMAIL or CHAT_SENDER_EMAIL"):
            mailer = SmtpMailer(settings.smtp_url, settings.helpdesk_email, sender)
        if runtime.helpdesk:
            raise SettingsError("Use either the `escalate` callback or CHAT_SMTP_URL, not both.")
        runtime.helpdesk = mailer.send_ticket
        runtime.mail_replies_with(mailer.send_reply)
        runtime.checks["Helpdesk"] = mailer.check_connection


@contextmanager
def _attribute_errors_to(setting_name: str) -> Iterator[None]:
    """Convert a `ValueError` to a `SettingsError` that starts with `setting_name`."""
    try:
        yield
    except ValueError as error:
        raise SettingsError(f"{setting_name}: {error}") from None
