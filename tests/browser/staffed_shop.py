"""The test shop, with cookie-based staff authentication and an escalation handler."""

from flask import request

from chatapp import Staff
from tests.browser.shop import record_escalation
from tests.support import shop


def identify_staff():
    name = request.cookies.get("staff")
    return Staff(name.lower(), name) if name else None


def create_app():
    return shop.create_app(staff=identify_staff, escalate=record_escalation)
