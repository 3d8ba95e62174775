"""Renders a conversation for staff: the customer's templates, with more detail and no buttons."""

import time
from typing import override

from markupsafe import Markup
from msgspec import json

from chatapp.conversations import message_log, transcript
from chatapp.conversations.answer import Answer, ToolCall
from chatapp.conversations.conversation import Conversation, ConversationUpdate
from chatapp.conversations.events import Handoff, Usage
from chatapp.conversations.messages import Message, SystemMessage, find_last_answer, find_last_page
from chatapp.conversations.participants import get_customer_id
from chatapp.db.jobs import list_failed_jobs
from chatapp.errors import DatabaseUnavailableError
from chatapp.markdown import Patch
from chatapp.telemetry.prices import calculate_cost, format_dollars
from chatapp.web.forms import Cursor
from chatapp.web.patches import DONE_EVENT, PatchWriter
from chatapp.web.staff.authentication import create_session_check, get_current_staff
from chatapp.web.staff.pages import get_staff_translator
from chatapp.web.view import View, get_part_id

TEMPLATE_DIRECTORY = "chatapp/staff/conversation"
FOOTER_TEXTS = transcript.FINISH_REASON_TEXTS | {
    "kept_answer": "Another attempt came to nothing, so this one stayed.",
    "photo_unseen": "The model could not see a photo.",
}
MAX_STREAM_SECONDS = 30  # The host's `staff` function can run only when the page reconnects.


class StaffView(View):
    is_staff_view = True

    def __init__(self, conversation_id: str) -> None:
        super().__init__(get_staff_translator())
        self.staff, self._conversation_id = get_current_staff(), conversation_id

    @override
    def url(self, path: str = "", **query: object) -> str:
        return super().url(f"staff/c/{self._conversation_id}/{path}", **query)

    @override
    def render_message(self, message: Message, *, is_running: bool = False) -> Markup:
        if not isinstance(message, SystemMessage):
            return super().render_message(message, is_running=is_running)
        template = f"{TEMPLATE_DIRECTORY}/system_message.html"
        text = transcript.describe_system_message(message)
        return self.render_template(template, message=message, text=text)

    @override
    def render_part(
        self, answer: Answer, index: int, *, is_running: bool, text_html: str | None = None
    ) -> Markup:
        if not isinstance(call := answer.parts[index], ToolCall):
            return super().render_part(answer, index, is_running=is_running, text_html=text_html)
        return self.render_template(
            f"{TEMPLATE_DIRECTORY}/call.html",
            id=get_part_id(answer, index),
            call=call,
            outcome=transcript.describe_outcome(call),
            input=_format_json(call.request.input),
            output=_format_json(call.result.output) if call.result else "",
            card=self._render_card(call),
        )

    @override
    def get_footer_text(self, key: str) -> str:
        return FOOTER_TEXTS[key]

    @override
    def _describe_handoff(self, handoff: Handoff) -> str:
        """Staff see the identifier of an agent that has no display name."""
        name = self.translator.get(f"agents.{handoff.target}", handoff.target)
        return self.translator("handoff", name=name)

    def load_replaced_attempts(self, answer: Answer) -> list[tuple[Answer, str]]:
        """Return the earlier attempts at `answer`, each with its transcript."""
        if answer.started.attempt == 1:
            return []
        with self.runtime.database.read() as db:
            attempts = message_log.load_replaced_attempts(db, self._conversation_id, answer.number)
        return [(attempt, transcript.format_transcript([attempt])) for attempt in attempts]

    def render_details(self, conversation: Conversation) -> Markup:
        """Render "About this conversation"."""
        with self.runtime.database.read() as db:
            messages = message_log.load_messages(db, conversation.id)
            failed_jobs = list_failed_jobs(db, conversation.id)
        usage = sum((message.usage for message in messages if isinstance(message, Answer)), Usage())
        answer = find_last_answer(messages)
        return self.render_template(
            f"{TEMPLATE_DIRECTORY}/details.html",
            conversation=conversation,
            customer_id=get_customer_id(conversation.owner),
            account_email=answer and answer.customer and answer.customer.email,
            page=find_last_page(messages),
            cost=format_dollars(calculate_cost(usage, self.runtime.settings)),
            tokens=usage.prompt_tokens + usage.output,
            failed_jobs=failed_jobs,
            can_mail=self.runtime.reply_mailer is not None,
        )

    def build_cursor(self, conversation: Conversation) -> Cursor:
        """Drafts are keyed by the cursor's visitor, so that includes the conversation's id."""
        visitor = f"staff-{conversation.id}-{self.staff.id.encode().hex()[:64]}"
        return Cursor(visitor, conversation.id, conversation.version)


class StaffPatchWriter(PatchWriter):
    """Streams in every status, until the session ends or `MAX_STREAM_SECONDS` have passed."""

    def __init__(self, view: StaffView, version: int, *, once: bool) -> None:
        super().__init__(view, version, view.build_cursor, [], once=once)
        self._render_details, self._is_session_valid = view.render_details, create_session_check()
        self._deadline = time.monotonic() + MAX_STREAM_SECONDS

    @override
    def write_update(self, update: ConversationUpdate) -> str:
        try:
            if self._is_session_valid() and time.monotonic() < self._deadline:
                return super().write_update(update)
            text = DONE_EVENT
        except DatabaseUnavailableError:
            text = self.write_interruption()
        self.is_finished = True
        return text

    @override
    def _expects_updates(self, conversation: Conversation) -> bool:
        return True

    @override
    def _get_status_patches(self, update: ConversationUpdate) -> list[Patch]:
        if update.conversation.version == self._version:
            return []
        details = Patch("#facts", "outerHTML", self._render_details(update.conversation))
        return [details, *super()._get_status_patches(update)]


def _format_json(value: object) -> str:
    return value if isinstance(value, str) else json.format(json.encode(value)).decode()
