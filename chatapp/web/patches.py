"""Converts conversation updates to HTML patches, which htmx swaps into a page."""

from collections.abc import Callable, Iterator

from markupsafe import Markup

from chatapp.conversations.answer import Answer, Part, TextPart, ToolCall
from chatapp.conversations.conversation import Conversation, ConversationUpdate
from chatapp.conversations.messages import SystemMessage, exclude_replaced, find_last_answer
from chatapp.limits.throttle import HEAVY_MARKDOWN_CHARS
from chatapp.markdown import LiveMarkdown, Patch
from chatapp.web.forms import Cursor
from chatapp.web.view import View, format_partials, get_part_id, is_thinking

EMPTY_EVENT = "data:\n\n"
DONE_EVENT = "event: done\ndata:\n\n"


class PatchWriter:
    """A `StreamWriter` that brings a page up to date, and continues while updates are expected.

    Args:
        version: The page's version once `initial_patches` are applied.
        get_cursor: Returns the page's next cursor, or None if it may no longer display that row.
        once: Finish after the first update.
    """

    # A named event, because a comment never reaches the script that detects a stalled connection.
    ping_event = "event: ping\ndata:\n\n"
    ping_interval = 4.0

    def __init__(
        self,
        view: View,
        version: int,
        get_cursor: Callable[[Conversation], Cursor | None],
        initial_patches: list[Patch],
        *,
        once: bool,
    ) -> None:
        self.is_finished = False
        self._view, self._version, self._get_cursor = view, version, get_cursor
        self._initial_patches, self._once = initial_patches, once
        self._conversation: Conversation | None = None
        self._live_answer: LiveAnswer | None = None

    def write_update(self, update: ConversationUpdate) -> str:
        conversation, live = update.conversation, self._live_answer
        if self._conversation is conversation:  # Most frames: only the running answer has grown.
            answer = find_last_answer(update.messages)
            return live.write_changes(answer, is_running=True) if live and answer else ""
        if (cursor := self._get_cursor(conversation)) is None:
            self.is_finished = True
            return ""  # Without `done`, the page reconnects and is rendered again.

        text, self._initial_patches = format_event(self._initial_patches), []
        patches: list[Patch] = []
        for message in exclude_replaced(update.messages):
            is_running = update.is_running(message)
            if isinstance(message, Answer) and live and live.can_patch(message, is_running):
                text += live.write_changes(message, is_running=is_running)
                live = live if is_running else None
                continue
            if is_running and isinstance(message, Answer):
                live = LiveAnswer(self._view, message)
                html = live.render_initial(message)
            else:
                html = self._view.render_message(message)
            if message.number > self._version:
                patches.append(Patch("#messages", "beforeend", html))
            else:  # Morphing preserves a text selection.
                patches.append(Patch(f"#m{message.number}", "outerMorph", html))
        patches += self._get_status_patches(update)
        self._conversation, self._version = conversation, conversation.version
        self._live_answer = live
        # The cursor and the new messages share one event, so that no message is appended twice.
        text += f"id: {cursor}\n{format_event(patches) or EMPTY_EVENT}"
        self.is_finished = self._once or not self._expects_updates(conversation)
        return text + DONE_EVENT if self.is_finished else text

    def write_interruption(self) -> str:
        return ""  # The page reconnects, and gets the stored state.

    def _expects_updates(self, conversation: Conversation) -> bool:
        return conversation.expects_updates

    def _get_status_patches(self, update: ConversationUpdate) -> list[Patch]:
        """Every status change that a customer can see comes with a system message."""
        if any(isinstance(message, SystemMessage) for message in update.messages):
            return [self._view.render_escalation_status(update.conversation)]
        return []


class LiveAnswer:
    """Tracks what a page displays of a running answer, to send only the differences."""

    def __init__(self, view: View, answer: Answer) -> None:
        self._view, self._attempt_key = view, answer.attempt_key
        self._event_count = self._part_count = 0
        self._call_states: dict[int, object] = {}  # By part index.
        self._is_thinking = False
        self._markdown: LiveMarkdown | None = None  # For the last part, while its text is open.
        self._sent_chars = 0

    def can_patch(self, answer: Answer, is_running: bool) -> bool:
        """Return whether `answer` is the same attempt, and displays no earlier one."""
        is_same_attempt = answer.attempt_key == self._attempt_key
        return is_same_attempt and (is_running or answer.displayed_attempt is answer)

    def render_initial(self, answer: Answer) -> Markup:
        self._event_count, self._is_thinking = len(answer.events), is_thinking(answer)
        parts = self._render_new_parts(answer, is_running=True)
        return self._view.render_answer(answer, parts, is_running=True)

    def write_changes(self, answer: Answer, *, is_running: bool) -> str:
        """Return the SSE events for the changes since the last call."""
        event_count = len(answer.events)
        # Separate events, because htmx resolves all of an event's targets before it swaps any.
        text = "".join(map(format_event, self._diff_text(answer)))
        if event_count != self._event_count or not is_running:
            self._event_count = event_count
            text += format_event(list(self._diff_parts(answer, is_running=is_running)))
        return text

    def _diff_text(self, answer: Answer) -> Iterator[list[Patch]]:
        if self._markdown and isinstance(part := answer.parts[self._part_count - 1], TextPart):
            state, text = part.state, part.text
            if len(text) > self._sent_chars:
                yield self._markdown.feed(text[self._sent_chars :])
                self._sent_chars = len(text)
            if state != "open":
                yield self._markdown.close(cut=state == "truncated")
                self._markdown = None

    def _diff_parts(self, answer: Answer, *, is_running: bool) -> Iterator[Patch]:
        for index, displayed_state in list(self._call_states.items()):
            if _get_call_state(answer.parts[index], is_running) != displayed_state:
                html = self._render_part(answer, index, is_running=is_running)
                yield Patch(f"#{get_part_id(answer, index)}", "outerHTML", html)
        if not self._markdown and (parts := self._render_new_parts(answer, is_running=is_running)):
            yield Patch(f"#a{answer.number}", "beforeend", "".join(parts))
        if not is_running or self._is_thinking != is_thinking(answer):
            self._is_thinking = is_thinking(answer)
            footer = self._view.render_footer(answer, is_running=is_running)
            yield Patch(f"#f{answer.number}", "outerHTML", footer)

    def _render_new_parts(self, answer: Answer, *, is_running: bool) -> list[Markup]:
        indexes = range(self._part_count, len(answer.parts))
        self._part_count = indexes.stop
        return [self._render_part(answer, index, is_running=is_running) for index in indexes]

    def _render_part(self, answer: Answer, index: int, *, is_running: bool) -> Markup:
        part, text_html = answer.parts[index], None
        if isinstance(part, ToolCall):
            self._call_states[index] = _get_call_state(part, is_running)
        elif isinstance(part, TextPart) and part.state == "open":
            label, text = self._view.translator("copy"), part.text
            self._markdown = LiveMarkdown(get_part_id(answer, index), copy_label=label)
            with self._view.throttle(len(text) >= HEAVY_MARKDOWN_CHARS):
                text_html, self._sent_chars = self._markdown.open(text), len(text)
        return self._view.render_part(answer, index, is_running=is_running, text_html=text_html)


def _get_call_state(call: Part, is_running: bool) -> object:
    assert isinstance(call, ToolCall)
    return call.is_approved, call.progress, call.result, is_running and call.awaiting == "client"


def format_event(patches: list[Patch]) -> str:
    """Return one SSE event with `patches`, or "" if there are none."""
    if not patches:
        return ""
    return f"data: {format_partials(patches).replace('\n', '\ndata: ')}\n\n"
