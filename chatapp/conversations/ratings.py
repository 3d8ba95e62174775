"""A customer's rating of an answer."""

import sqlalchemy as sa

from chatapp.conversations import message_log
from chatapp.conversations.answer import Answer
from chatapp.conversations.events import AnswerRated
from chatapp.conversations.participants import Principal
from chatapp.conversations.queries import get_owned_conversation
from chatapp.conversations.text import replace_control_characters
from chatapp.db import counters
from chatapp.errors import RequestError
from chatapp.limits.rate_limits import HourlyLimit, enforce_hourly_limit
from chatapp.settings import Settings
from chatapp.telemetry import daily_stats

MAX_COMMENT_CHARS = 1_000
RATINGS_PER_MESSAGE = 3  # A rating, a comment and one correction.


def rate_answer(
    db: sa.Connection,
    settings: Settings,
    principal: Principal,
    conversation_id: str | None,
    answer_id: str,
    helpful: bool,
    comment: str | None = None,
    attempt: int | None = None,
) -> None:
    """Set or replace the rating. With no `comment`, an unchanged rating keeps its comment.

    `attempt` is the attempt that the client displays, which must still be the latest.
    """
    if len(comment or "") > MAX_COMMENT_CHARS:
        raise RequestError("too_long", MAX_COMMENT_CHARS)
    conversation = get_owned_conversation(db, principal, conversation_id, lock=True)
    answer_id = replace_control_characters(answer_id)
    number = message_log.find_message_number(db, conversation.id, Answer.author, answer_id)
    if not (answer := message_log.load_answer(db, conversation.id, number)):
        raise RequestError("not_found")
    if attempt not in (None, answer.started.attempt):
        raise RequestError("answer_replaced")
    if not answer.finish_reason:
        raise RequestError("paused" if answer.is_paused else "busy")

    previous = answer.displayed_attempt.rating
    if comment is None:
        comment = previous.comment if previous and previous.helpful == helpful else ""
    if (rating := AnswerRated(helpful, comment.strip())) == previous:
        return
    limit = settings.visitor_limit * RATINGS_PER_MESSAGE
    enforce_hourly_limit(db, HourlyLimit.RATINGS, principal.owner, limit)
    events = [event for event in answer.events if not isinstance(event, AnswerRated)]
    message_log.write_messages(db, conversation, Answer([*events, rating]))
    reversal = [(_get_stat_key(previous, answer), -1)] if previous else []
    counters.increment_counters(db, [*reversal, (_get_stat_key(rating, answer), 1)])


def _get_stat_key(rating: AnswerRated, answer: Answer) -> counters.CounterKey:
    return daily_stats.get_stat_key("helpful" if rating.helpful else "not_helpful", answer.at)
