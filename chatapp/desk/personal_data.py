"""Finding and erasing all that is stored about one person."""

from itertools import chain
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import json

from chatapp.concurrency import iterate_cooperatively
from chatapp.conversations import queries
from chatapp.conversations.answer import Answer
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.events import Json
from chatapp.conversations.message_log import load_changes
from chatapp.conversations.messages import SystemMessage
from chatapp.conversations.participants import Staff, get_customer_id, get_customer_owner
from chatapp.conversations.text import normalize_email
from chatapp.db import erasure, jobs
from chatapp.desk import search_terms
from chatapp.desk.audit_log import record_action
from chatapp.desk.search import scan_unindexed, search_conversations


class EmailMatches(NamedTuple):
    """The ids of the conversations that may hold the data of an email address's owner."""

    owned: list[str]  # Of a customer or guest who supplied it as their own.
    uncertain: list[str]  # These may be someone else's.


def find_by_email(db: sa.Connection, email: str) -> EmailMatches:
    """Find the conversations that contain `email`, and the others of the same customer or guest.

    The result does not depend on how far the search index has got.
    """
    email = normalize_email(email)
    matches, account_owners = _find_conversations(db, email)
    own_emails = {row.id: _load_own_emails(db, row) for row in iterate_cooperatively(matches)}
    claimants = {row.owner for row in matches if email in own_emails[row.id]}
    guests = {row.owner for row in matches if not get_customer_id(row.owner)}
    rows = {row.id: row for row in matches}
    for owner in account_owners | claimants | guests:
        rows |= {row.id: row for row in queries.list_conversations(db, owner)}

    is_owned: dict[str, bool] = {}
    for row in iterate_cooperatively(sorted(rows.values(), key=lambda row: -row.updated_at)):
        is_owned[row.id] = row.owner in account_owners
        if row.owner in claimants and not is_owned[row.id]:
            # On a shared browser, another person's conversation has another address.
            emails = own_emails.get(row.id) or _load_own_emails(db, row)
            is_owned[row.id] = not emails or email in emails
    for ticket in list_undelivered_tickets(db):
        account_email = normalize_email((ticket.get("customer") or {}).get("email") or "")
        if email in (account_email, normalize_email(ticket["email"] or "")):
            is_owned.setdefault(ticket["conversation_id"], account_email in ("", email))
    return EmailMatches(
        owned=[id for id in is_owned if is_owned[id]],
        uncertain=[id for id in is_owned if not is_owned[id]],
    )


def find_by_customer(db: sa.Connection, customer_id: str) -> list[str]:
    """Return the ids of a customer's conversations, including deleted ones that left a ticket."""
    ids = [row.id for row in queries.list_conversations(db, get_customer_owner(customer_id))]
    ids += [
        ticket["conversation_id"]
        for ticket in list_undelivered_tickets(db)
        if (ticket.get("customer") or {}).get("id") == customer_id
    ]
    return list(dict.fromkeys(ids))


def list_undelivered_tickets(db: sa.Connection, conversation_id: str | None = None) -> list[Json]:
    """Each holds a transcript, and can outlive its conversation."""
    return [json.decode(job.payload) for job in jobs.list_jobs(db, "ticket", conversation_id)]


def has_stored_data(db: sa.Connection, conversation_id: str) -> bool:
    conversation = queries.find_conversation(db, conversation_id)
    return bool(conversation or jobs.list_jobs(db, "ticket", conversation_id))


def erase_conversation(db: sa.Connection, staff: Staff, id: str) -> None:
    """Unlike `delete_conversations`, this also cancels undelivered mail."""
    queries.delete_conversations(db, [id])
    jobs.delete_conversation_jobs(db, [id])
    erasure.schedule_erasure(db)
    record_action(db, staff, "deleted", id)


def _find_conversations(db: sa.Connection, email: str) -> tuple[list[Conversation], set[str]]:
    """Return the conversations in which `email` was supplied, and the accounts that have it."""
    term, account_term = search_terms.hash_email(email), search_terms.hash_account_email(email)
    # Scan first, so that a conversation that is indexed meanwhile is found one way or the other.
    scanned_ids = scan_unindexed(db, email)
    indexed_ids = set(search_conversations(db, [term]))
    account_ids = set(search_conversations(db, [account_term]))
    matches, account_owners = [], set()
    for id in iterate_cooperatively(scanned_ids | indexed_ids | account_ids):
        if not (row := queries.find_conversation(db, id)):
            continue
        messages = load_changes(db, row, 0) if id in scanned_ids else []
        terms = set(chain.from_iterable(map(search_terms.get_email_terms, messages)))
        if term in terms or id in indexed_ids:
            matches.append(row)
        if account_term in terms or id in account_ids:
            account_owners.add(row.owner)
    return matches, account_owners


def _load_own_emails(db: sa.Connection, conversation: Conversation) -> set[str]:
    """Return the account's addresses or, if it has none, those for a reply or an order lookup.

    Other tools do not count, because they may take someone else's address, as for a gift.
    """
    messages = load_changes(db, conversation, 0)
    answers = [message for message in messages if isinstance(message, Answer)]
    details = [message.details for message in messages if isinstance(message, SystemMessage)]
    emails = [answer.customer.email for answer in answers if answer.customer]
    emails += [detail.get("customer_email") for detail in details]
    if not any(emails):
        emails = [detail.get("email") for detail in details] + [
            call.request.input.get("email")
            for answer in answers
            for call in answer.calls.values()
            if call.request.name == "lookup_order" and call.result and call.result.outcome == "ok"
        ]
    return {normalize_email(email) for email in emails if email and isinstance(email, str)}
