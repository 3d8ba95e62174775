"""SDK clients that the host supplies.

Each has dummy credentials and a loopback URL, or the SDK would search for real credentials.
"""

import sys
import time
from threading import Event

import anthropic
import httpx2
import pytest
from anthropic.lib.credentials import AccessToken

from chatapp import Chat, SettingsError
from chatapp.testing import Fail, FakeClaude, ProgressUpdate, Text, Thinking, ToolCall, Wait
from chatapp.testing.fake import API_KEY
from tests.llm.helpers import TIMEOUT_SECONDS, ResponseReader, build_prompt, read_response
from tests.llm.servers import CloudClaude
from tests.support.app import AppHarness
from tests.testing.helpers import build_tool

KEY_OPTIONS = {"api_key": API_KEY}
AWS_OPTIONS = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
VERTEX_OPTIONS = {"access_token": API_KEY, "project_id": "shop", "region": "global"}
UNUSED_URL_OPTIONS = {"base_url": "http://127.0.0.1:9"}


def forward_request(request, call_next):
    return call_next(request)


CLIENTS = {
    "Anthropic": (anthropic.Anthropic, KEY_OPTIONS, "/v1/messages"),
    "Foundry": (anthropic.AnthropicFoundry, KEY_OPTIONS, "/v1/messages"),
    "Vertex": (anthropic.AnthropicVertex, VERTEX_OPTIONS, "/claude-sonnet-5-6:streamRawPredict"),
    "Mantle": (anthropic.AnthropicBedrockMantle, AWS_OPTIONS, "/v1/messages"),
    "Bedrock": (anthropic.AnthropicBedrock, AWS_OPTIONS, "/invoke-with-response-stream"),
    "middleware": (
        anthropic.AnthropicBedrock,
        AWS_OPTIONS | {"middleware": [forward_request]},
        "-stream",
    ),
}


@pytest.fixture
def claude_factory():
    return CloudClaude


@pytest.fixture(params=[*CLIENTS, "Anthropic+http_client", "Bedrock+http_client"])
def client(request, claude):
    name, _, has_http_client = request.param.partition("+")
    client_class, options, expected_path = CLIENTS[name]
    http_client = httpx2.Client() if has_http_client else None
    with client_class(base_url=claude.url, http_client=http_client, **options) as client:
        yield client
    assert claude.paths and all(path.endswith(expected_path) for path in claude.paths)


def test_request_succeeds_after_retries(claude, client, create_model):
    model = create_model({}, client)
    claude.reply(Fail(529))
    claude.reply(Thinking("hm"), Fail())
    claude.reply("Héllo 語 " * 40, ToolCall("stock", {"sku": "A"}))
    reader = read_response(model)
    assert reader.text == "Héllo 語 " * 40 and reader.blocks[1]["input"] == {"sku": "A"}


def test_progress_update_is_yielded_as_text(claude, client, create_model):
    claude.reply(ProgressUpdate("Checking."), ToolCall("stock"))
    reader = read_response(create_model({}, client), build_prompt(tools=[build_tool()]))
    assert (reader.text, claude.rejections) == ("Checking.", [])


@pytest.mark.parametrize("name", ["Anthropic", "Bedrock"])
def test_client_betas_are_kept(claude, create_model, name):
    client_class, options, _ = CLIENTS[name]
    headers = {"Anthropic-Beta": "one,two"}
    claude.reply("Hi")
    with client_class(base_url=claude.url, default_headers=headers, **options) as client:
        read_response(create_model({}, client), build_prompt(tools=[build_tool()]))
    [request] = claude.requests
    assert request.betas == ["one", "two", "thinking-display-updates-2026-08-18"]


def test_401_hint_names_client_credentials(claude, client, create_model):
    claude.reply(Fail(401))
    assert "the client's credentials" in str(read_response(create_model({}, client)).error)


def test_close_leaves_host_client_open(claude, create_model):
    client = anthropic.Anthropic(base_url=claude.url, **KEY_OPTIONS)
    model = create_model({}, client)
    model.close()
    assert not client.is_closed()


@pytest.mark.parametrize("deltas", [[], ["Hi"]], ids=["before_headers", "after_headers"])
def test_cancellation_closes_socket(claude, client, create_model, deltas):
    model = create_model({}, client)
    claude.reply("Hi")
    read_response(model)  # The next request may reuse this connection.
    claude.reply(*deltas, Wait(Event()))
    reader = ResponseReader(model)
    reader.cancel_when(lambda: len(claude.requests) == 2 and reader.text_deltas == deltas)
    assert claude.requests[-1].disconnected.wait(TIMEOUT_SECONDS)


def test_custom_http_client_batches_deltas_between_frames(claude, create_model):
    def wait_for_frame():
        time.sleep(0.05)

    with anthropic.Anthropic(
        base_url=claude.url, http_client=httpx2.Client(), **KEY_OPTIONS
    ) as client:
        claude.reply(Text("word" * 200, size=4))
        reader = read_response(create_model({}, client), wait_for_frame=wait_for_frame)
    assert reader.text == "word" * 200
    assert len(reader.text_deltas) < 100


def test_custom_http_client_keeps_headers_and_hooks(claude, create_model):
    responses = []
    http_client = httpx2.Client(
        headers={"X-Team": "shop"}, event_hooks={"response": [responses.append]}
    )
    with anthropic.Anthropic(base_url=claude.url, http_client=http_client, **KEY_OPTIONS) as client:
        claude.reply("Hi")
        assert read_response(create_model({}, client)).text == "Hi"
    assert (claude.requests[0].headers["X-Team"], len(responses)) == ("shop", 1)


def test_read_timeout_applies_to_custom_http_client(claude, create_model, monkeypatch):
    monkeypatch.setattr("chatapp.llm.client.READ_TIMEOUT_SECONDS", 0.5)
    with anthropic.Anthropic(
        base_url=claude.url, http_client=httpx2.Client(), **KEY_OPTIONS
    ) as client:
        claude.reply(Wait(Event()))
        assert read_response(create_model({}, client)).error.is_transient
        assert claude.requests[0].disconnected.wait(TIMEOUT_SECONDS)


def test_expired_token_is_refreshed(create_model):
    tokens = iter(["expired", API_KEY])

    def get_token(**_):
        return AccessToken(next(tokens), expires_at=None)

    with FakeClaude(lambda _: ["Hi"]) as claude:
        client = anthropic.Anthropic(credentials=get_token, base_url=claude.url)
        assert read_response(create_model({}, client)).text == "Hi"


def test_chat_with_client_needs_no_api_key(claude, tmp_path):
    client = anthropic.AnthropicVertex(base_url=claude.url, **VERTEX_OPTIONS)
    claude.reply("Hello from the cloud.")
    with AppHarness(Chat(client=client), tmp_path, {}) as harness:
        assert harness.create_customer().ask().assistant_text == "Hello from the cloud."


@pytest.mark.parametrize(
    "client_class", [anthropic.AnthropicBedrock, anthropic.AnthropicBedrockMantle]
)
def test_aws_client_without_boto_is_rejected(create_model, monkeypatch, client_class):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(SettingsError, match="pip install"):
        create_model({}, client_class(**AWS_OPTIONS, **UNUSED_URL_OPTIONS))


def create_closed_client():
    with anthropic.Anthropic(**KEY_OPTIONS, **UNUSED_URL_OPTIONS) as client:
        return client


def create_keyless_client():
    client = anthropic.Anthropic(**KEY_OPTIONS, **UNUSED_URL_OPTIONS)
    client.api_key = None
    return client


@pytest.mark.parametrize(
    ("create_client", "expected_message"),
    [
        (lambda: None, "Set ANTHROPIC_API_KEY"),
        (
            lambda: anthropic.AsyncAnthropic(**KEY_OPTIONS, **UNUSED_URL_OPTIONS),
            "synchronous.*not AsyncAnthropic",
        ),
        (
            lambda: anthropic.AsyncAnthropicVertex(**VERTEX_OPTIONS, **UNUSED_URL_OPTIONS),
            "synchronous",
        ),
        (lambda: anthropic.Anthropic, "not the class Anthropic"),
        (lambda: "a-secret-key", r"not str\.$"),
        (create_closed_client, "closed"),
        (create_keyless_client, "no credentials"),
        (
            lambda: anthropic.AnthropicVertex(access_token="x", region="us", **UNUSED_URL_OPTIONS),
            "project",
        ),
    ],
)
def test_unusable_client_is_rejected(create_model, create_client, expected_message):
    with pytest.raises(SettingsError, match=expected_message):
        create_model({}, create_client())
