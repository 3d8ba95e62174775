"""Receipts for staff replies. A reply without one is mailed to the customer after a delay."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
import sqlalchemy as sa

from chatapp.conversations import message_log, queries
from chatapp.conversations.messages import StaffReply, find_last_escalation
from chatapp.conversations.participants import Principal
from chatapp.db import jobs
from chatapp.db.database import Database
from chatapp.db.schema import conversations

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

MAIL_DELAY_SECONDS = 30  # Replies within this interval of each other share one mail.
MAX_LOADED_MESSAGES = 200


class MissedReply(msgspec.Struct, frozen=True):
    """A mail to a customer who has left, in their language. `id` is the same on every attempt."""

    id: str
    email: str
    subject: str
    text: str


type ReplyMailer = Callable[[MissedReply], object]


def enqueue_reply_mail(db: sa.Connection, conversation_id: str, number: int) -> None:
    """Queue a mail for reply `number`, merged with any unsent one."""
    payloads = jobs.cancel_unclaimed_jobs(db, "reply_mail", conversation_id)
    numbers = [earlier for payload in payloads for earlier in msgspec.json.decode(payload)]
    jobs.enqueue_job(
        db,
        "reply_mail",
        queries.generate_id(),
        msgspec.json.encode([*numbers, number]).decode(),
        conversation_id=conversation_id,
        delay=MAIL_DELAY_SECONDS,
    )


def confirm_receipt(database: Database, principal: Principal, id: str, number: int) -> None:
    """Record that the customer has received the staff replies up to message `number`."""
    c = conversations.c
    with database.write() as db:
        queries.get_owned_conversation(db, principal, id)
        is_new = c.id == id, c.received_number < number, c.version >= number
        db.execute(conversations.update().where(*is_new).values(received_number=number))


def mail_missed_replies(runtime: Runtime, job: jobs.Job) -> None:
    """Mail those of the job's replies that still have no receipt."""
    assert runtime.reply_mailer and job.conversation_id
    numbers = job.decode_payload(list[int])
    with runtime.database.read() as db:
        conversation = queries.find_conversation(db, job.conversation_id)
        if not conversation or not conversation.reply_email:
            return
        messages = message_log.load_messages(
            db, conversation.id, last=max(numbers), limit=MAX_LOADED_MESSAGES
        )
    missed = [
        message
        for message in messages
        if isinstance(message, StaffReply)
        and message.number in numbers
        and message.number > conversation.received_number
    ]
    if not missed:
        return
    request = find_last_escalation(messages)
    translate = runtime.languages.get_translator(
        request.details.get("language") if request else None
    )
    subject = translate("reply_subject", name=missed[-1].staff.name, shop=translate.name)
    paragraphs = [f"{reply.staff.name}:\n{reply.text}" for reply in missed]
    text = "\n\n".join([*paragraphs, translate("reply_footer")])
    runtime.reply_mailer(MissedReply(job.id, conversation.reply_email, subject, text))
