"""The test shop, with a cookie-based login and an escalation handler that appends to a file."""

from pathlib import Path

from flask import request

from chatapp import Customer
from tests.support import shop

ESCALATIONS_FILENAME = "helpdesk"


def record_escalation(request):
    with Path(ESCALATIONS_FILENAME).open("a") as file:
        file.write(f"{request.email}: {request.note}\n")


def read_escalation_notes(directory, email_prefix):
    """Return the notes recorded in `directory` for emails that start with `email_prefix`."""
    path = directory / ESCALATIONS_FILENAME
    lines = path.read_text().splitlines() if path.exists() else []
    return [line.partition(": ")[2] for line in lines if line.startswith(email_prefix)]


def identify_customer():
    customer_id = request.cookies.get("customer")
    return Customer(customer_id) if customer_id else None


def create_app():
    app = shop.create_app(identify=identify_customer)
    app.extensions["chatapp"].helpdesk = record_escalation
    return app
