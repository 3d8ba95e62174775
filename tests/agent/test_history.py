from chatapp.agent.history import MAX_WINDOW_TOKENS, build_prompt
from chatapp.conversations import events as e
from chatapp.conversations import transitions
from chatapp.conversations.messages import Question, StaffReply
from chatapp.conversations.participants import Staff
from chatapp.llm.prompt import get_photo_ids
from tests.conversations.builders import (
    DONE,
    METADATA,
    build_answer,
    build_question,
    build_text_step,
    build_tool_step,
)


def convert_history(*history):
    prompt = build_prompt(
        "", "", [], [*history, build_question("Next?", 9)], build_answer(number=10)
    )
    return [(m["role"], " ".join(block["text"] for block in m["content"])) for m in prompt.messages]


def test_refused_exchange_is_reduced_to_its_side_effects():
    events = (
        *build_tool_step(),
        e.ToolResult("c", "ok", "secret"),
        *build_text_step("Sure, here", "refusal"),
    )
    history = convert_history(
        build_question("Forbidden?"), build_answer(*events, e.AnswerFinished("refusal"))
    )
    assert "act (outcome: ok)" in history[1][1] and history[2] == ("user", "Next?")
    assert not [word for word in ("Forbidden", "secret", "Sure") if word in str(history)]


def test_history_uses_displayed_attempt():
    failed = transitions.create_next_attempt(
        build_answer(*build_text_step("Good."), DONE), METADATA
    )
    failed.apply(*build_text_step("Bad"), e.AnswerFinished("failed"))
    assert convert_history(build_question(), failed)[1] == ("assistant", "Good.")


def test_staff_reply_uses_assistant_role():
    _, (role, text), _ = convert_history(
        build_question(), StaffReply(2, "s", 0, "Refunded.", Staff("1", "Ann"))
    )
    assert role == "assistant" and "Ann" in text and text.endswith("Refunded.")


def test_rejected_photo_stays_omitted_after_window_is_trimmed():
    long = [
        build_question("word" * MAX_WINDOW_TOKENS),
        build_answer(*build_text_step("Yes."), DONE),
    ]
    short = [build_question(number=3), build_answer(*build_text_step("Yes."), DONE, number=4)]
    question = Question(5, "q5", 0, "Look", photos=("bad", "good"))
    current = build_answer(e.PhotosRejected(("bad",)), number=6)
    prompt = build_prompt("", "", [], [*long, *short, question], current)
    assert (prompt.window_start, get_photo_ids(prompt.messages)) == (3, ["good"])
