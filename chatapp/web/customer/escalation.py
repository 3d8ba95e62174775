"""The customer's side of an escalation: the form, and receipts for staff replies."""

from flask import Blueprint
from flask.typing import ResponseReturnValue

from chatapp.desk import escalations, replies
from chatapp.runtime import get_runtime
from chatapp.web.customer import responses
from chatapp.web.forms import derive_message_id, get_field
from chatapp.web.staff.authentication import get_trusted_inbox_url

blueprint = Blueprint("escalation", __name__)


@blueprint.get("/person")
def show_staff_availability() -> ResponseReturnValue:
    get_runtime().offer.refresh()
    return responses.render_partial("#person-intro", "innerHTML", "chatapp/escalation_intro.html")


@blueprint.post("/person")
def request_escalation() -> ResponseReturnValue:
    principal, email, note = responses.authenticate_form(), get_field("email"), get_field("note")
    rejected_question = None
    if (question := get_field("question")).strip():
        question_id = derive_message_id(get_field("question_id"), question)
        rejected_question = escalations.Draft(question_id, question)
    escalations.request_escalation(
        get_runtime(),
        principal,
        derive_message_id(get_field("id"), email, note),
        email,
        note,
        inbox_url=get_trusted_inbox_url(),
        rejected_question=rejected_question,
    )
    return responses.stream_changes(principal)


@blueprint.post("/received/<id>/<int(max=1000000000):number>")
def confirm_receipt(id: str, number: int) -> ResponseReturnValue:
    replies.confirm_receipt(get_runtime().database, responses.authenticate_form(), id, number)
    return responses.respond_unchanged()
