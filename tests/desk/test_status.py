"""The transition table of a conversation's status."""

import random
from typing import get_args

import pytest

from chatapp import Staff
from chatapp.conversations.conversation import Conversation, ConversationStatus
from chatapp.desk.status import TRANSITIONS, InvalidTransitionError, StatusEvent, apply_status_event

NEW = Conversation("id", "guest:1", 0, 0)
SAM, KIM = Staff("sam", "Sam"), Staff("kim", "Kim")
WAITING = apply_status_event(NEW, "escalate", now=10, due_at=190)
ASSIGNED = apply_status_event(WAITING, "take_over", now=20, staff=SAM, due_at=110)


def test_table_uses_every_status_and_event():
    assert set(TRANSITIONS.values()) == set(get_args(ConversationStatus.__value__))
    assert {event for _, event in TRANSITIONS} == set(get_args(StatusEvent.__value__))


@pytest.mark.parametrize(
    ("conversation", "event"),
    [(NEW, "hand_back"), (NEW, "expire"), (WAITING, "renew"), (ASSIGNED, "leave_to_helpdesk")],
)
def test_event_outside_table_is_rejected(conversation, event):
    with pytest.raises(InvalidTransitionError, match=event):
        apply_status_event(conversation, event, now=30)


def test_second_escalation_keeps_queue_position():
    assert apply_status_event(WAITING, "escalate", now=50).waiting_since == 10


def test_escalation_keeps_assignee():
    assert apply_status_event(ASSIGNED, "escalate", now=50, due_at=110) == ASSIGNED


def test_expired_assignment_starts_new_wait():
    expired = apply_status_event(ASSIGNED, "expire", now=111)
    assert (expired.status, expired.waiting_since, expired.staff_id) == ("waiting", 111, None)


def test_new_escalation_is_not_covered_by_earlier_ticket():
    delivered = WAITING._replace(ticket_delivered=True)
    assert not apply_status_event(delivered, "escalate", now=50).ticket_delivered


def test_dependent_fields_match_status_after_any_sequence():
    rng, conversation = random.Random(1), NEW
    for now in range(1, 2000):
        event = rng.choice(
            [event for status, event in TRANSITIONS if status == conversation.status]
        )
        staff = rng.choice([SAM, KIM]) if event == "take_over" else None
        conversation = apply_status_event(conversation, event, now, staff=staff, due_at=now + 9)
        assert (conversation.waiting_since is not None) == (conversation.status == "waiting")
        assert (conversation.staff_id is not None) == (conversation.status == "assigned")
        assert (conversation.status_due_at is None) == (conversation.status == "assistant")
