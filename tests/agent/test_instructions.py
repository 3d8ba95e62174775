"""Static and dynamic agent instructions."""

import pytest

from chatapp import Chat
from chatapp.testing import ToolCall


def test_callable_instructions_receive_context_for_each_agent(chat, claude, create_harness):
    chat.instructions = lambda ctx: f"Greet {ctx.customer.id} in {ctx.locale}."
    chat.agent("returns", description="Returns", instructions=lambda ctx: f"On {ctx.page.title}.")
    claude.reply(ToolCall("transfer_to_returns"))
    claude.reply("Hallo.")
    customer = create_harness().create_customer("sam")
    page = {"url": "https://shop.example/", "title": "Boots"}
    assert customer.run_turn("messages?lang=de-AT", text="Hi", page=page).done
    first, second = claude.requests
    assert "Greet sam in de." in first.system and "German" in first.system
    assert "On Boots." in second.system and "Greet" not in second.system
    assert "Greet" not in first.body["system"][0]["text"]  # All customers share this cached block.


async def get_instructions_async(ctx): ...


@pytest.mark.parametrize(
    "instructions", [None, 5, ["Be kind."], lambda: "", get_instructions_async]
)
def test_invalid_instructions_raise_type_error(chat, instructions):
    with pytest.raises(TypeError, match="instructions"):
        Chat(instructions)
    with pytest.raises(TypeError, match="instructions"):
        chat.agent("returns", description="Returns", instructions=instructions)


def test_instructions_that_return_none_fail_answer_and_are_logged(chat, customer, caplog):
    chat.instructions = lambda ctx: None
    assert customer.ask().error and "must return text" in caplog.text


def test_base_exception_in_instructions_fails_answer(chat, claude, customer):
    def raise_system_exit(ctx):
        raise SystemExit  # A BaseException, like gevent.Timeout.

    chat.agent("returns", description="Returns", instructions=raise_system_exit)
    claude.reply(ToolCall("transfer_to_returns"))
    assert "went wrong" in customer.ask().error["message"]
