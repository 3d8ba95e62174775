"""Endpoints for a load balancer and for Prometheus."""

import hmac

from flask import Blueprint, Response, request
from prometheus_client import generate_latest

from chatapp.errors import DatabaseUnavailableError
from chatapp.runtime import get_runtime
from chatapp.telemetry.prometheus import DatabaseCollector

blueprint = Blueprint("health", __name__)


@blueprint.before_request
def start_worker() -> None:
    """A standalone app also registers this blueprint at its root, where no other hook runs."""
    get_runtime().worker.start()


@blueprint.get("/healthz")
def check_liveness() -> Response:
    return _create_text_response("ok")


@blueprint.get("/readyz")
def check_readiness() -> Response:
    worker = get_runtime().worker
    if worker.is_draining:
        return _create_text_response("shutting down", 503)
    worker.report_streams()  # This proves that the database accepts writes.
    return _create_text_response("ok")


@blueprint.get("/metrics")
def export_metrics() -> Response:
    runtime = get_runtime()
    if not (token := runtime.settings.metrics_token):
        return _create_text_response("Set CHAT_METRICS_TOKEN to turn metrics on.", 404)
    authorization = request.headers.get("Authorization", "")
    if not hmac.compare_digest(authorization.encode(), f"Bearer {token}".encode()):
        return _create_text_response("Send CHAT_METRICS_TOKEN as a bearer token.", 401)
    with runtime.database.read() as db:
        exposition = generate_latest(DatabaseCollector(db))
    return Response(exposition, content_type="text/plain; version=0.0.4")


@blueprint.errorhandler(DatabaseUnavailableError)
def handle_outage(_: DatabaseUnavailableError) -> Response:
    return _create_text_response("The database is unavailable. The log has the cause.", 503)


def _create_text_response(text: str, status: int = 200) -> Response:
    return Response(f"{text}\n", status, {"Cache-Control": "no-store"}, mimetype="text/plain")
