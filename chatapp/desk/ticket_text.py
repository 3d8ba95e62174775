"""The subject and body of the mail that reports an escalation to the helpdesk."""

from chatapp.desk.tickets import Escalation

# An SMTP server may reject an oversized message.
MAX_SUBJECT_LENGTH = 80
MAX_FIELD_LENGTH = 320
MAX_NOTE_LENGTH = 10_000
MAX_TRANSCRIPT_LENGTH = 100_000


def format_subject(escalation: Escalation) -> str:
    """Return the customer's question or note, truncated to one line."""
    topic = _format_field(escalation.question or escalation.note)
    if len(topic) > MAX_SUBJECT_LENGTH:
        topic = f"{topic[: MAX_SUBJECT_LENGTH - 1]}…"
    return f"Chat: {topic or 'a customer asks for a person'}"


def format_body(escalation: Escalation, *, has_reply_to: bool) -> str:
    """Return the customer's details, note and transcript.

    `has_reply_to` is whether the message has the customer's email in its Reply-To header.
    """
    note, transcript, customer = escalation.note, escalation.transcript, escalation.customer
    if len(note) > MAX_NOTE_LENGTH:
        note = f"{note[:MAX_NOTE_LENGTH]}\n[The rest is left out.]"
    if len(transcript) > MAX_TRANSCRIPT_LENGTH:
        transcript = f"[The beginning is left out.]\n{transcript[-MAX_TRANSCRIPT_LENGTH:]}"
    lines = ["The customer was not signed in."]
    if customer:
        lines = [f"The customer was signed in, with the id {_format_field(customer.id)}."]
        if customer.email:
            lines.append(f"Email of their account: {_format_field(customer.email)}")
    lines.append(f"Email, as typed in the chat and unverified: {_format_field(escalation.email)}")
    if not has_reply_to:
        lines.append("A reply will not go to that address by itself: copy it.")
    if escalation.asked_at:
        lines.append(f"Asked for a person: {escalation.asked_at:%Y-%m-%d %H:%M} UTC")
    if escalation.page:
        lines.append(f"Page, as their browser reported it: {_format_field(escalation.page.url)}")
    lines.append(f"Conversation: {escalation.link or escalation.conversation_id}")
    lines += ["", "Note:", *_quote_lines(note), "", "Transcript:", *_quote_lines(transcript)]
    return "\n".join(lines)


def _format_field(text: str) -> str:
    """Truncate `text` and collapse it to one line."""
    return " ".join(text[:MAX_FIELD_LENGTH].split())


def _quote_lines(text: str) -> list[str]:
    """Prefix each line, so that `text` cannot spoof a field of the body or a helpdesk command.

    The prefix is not ">", because helpdesks hide such lines as a quoted earlier message.
    """
    return [f"| {line}" for line in text.splitlines()] or ["(none)"]
