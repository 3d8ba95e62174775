"""A Python client for the JSON API, and a parser for its `agent` event streams."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack, cast
from urllib.parse import quote

import httpx2

type Json = dict[str, Any]


@dataclass
class AgentStreamTurn:
    """The state accumulated from one stream.

    Only `done` indicates success. It is also true for an answer that was paused or stopped.
    """

    assistant_text: str = ""
    assistant_tool_calls: list[Json] = field(default_factory=list)
    server_tool_results: list[Json] = field(default_factory=list)
    pending_client_tools: list[Json] = field(default_factory=list)
    pending_approvals: list[Json] = field(default_factory=list)
    handoff_path: list[str] = field(default_factory=list)
    done: bool = False
    awaiting: str | None = None
    finish_reason: str | None = None
    stopped: bool = False
    usage: Json | None = None
    error: Json | None = None
    last_event_id: str = field(default="", compare=False)

    @property
    def pending_approval(self) -> Json | None:
        """The first of `pending_approvals`, or None."""
        return self.pending_approvals[0] if self.pending_approvals else None


class Callbacks(TypedDict, total=False):
    """`on_text` receives the text, `on_app_event` the event name and data, the others the data."""

    on_text: Callable[[str], object]
    on_tool_call: Callable[[Json], object]
    on_tool_update: Callable[[Json], object]
    on_tool_result: Callable[[Json], object]
    on_pending_client_tools: Callable[[Json], object]
    on_tool_approval_required: Callable[[Json], object]
    on_handoff: Callable[[Json], object]
    on_complete: Callable[[Json], object]
    on_error: Callable[[Json], object]
    on_app_event: Callable[[str, Any], object]


_PROTOCOL_EVENTS = {name.removeprefix("on_") for name in Callbacks.__annotations__} - {"app_event"}


def apply_agent_event(
    turn: AgentStreamTurn, event: str, data: Any, **callbacks: Unpack[Callbacks]
) -> None:
    """Apply `event` to `turn`, then invoke its callback. Skip an event with malformed `data`."""
    match event, data:
        case "text", {"text": str(text)}:
            turn.assistant_text += text
        case "tool_call", {"id": call_id, "tool": name}:
            call = {"id": call_id, "name": name, "arguments": data.get("input", {})}
            turn.assistant_tool_calls.append(call)
        case "tool_update", dict():
            pass
        case "tool_result", dict():
            turn.server_tool_results.append(data)
        case "pending_client_tools", {"toolCalls": list(calls)}:
            turn.pending_client_tools += calls
        case "tool_approval_required", {"toolCall": dict()}:
            turn.pending_approvals.append(data)
        case "handoff", {"from": str(source), "to": str(target)}:
            turn.handoff_path += [target] if turn.handoff_path else [source, target]
        case "complete", dict():
            turn.done = data.get("done") is True and turn.error is None
            turn.awaiting = data.get("awaiting")
            turn.finish_reason = data.get("finishReason")
            turn.stopped = data.get("stopped") is True
            turn.usage = data.get("usage")
        case "error", dict():
            turn.done, turn.error = False, data
        case _:
            if event not in _PROTOCOL_EVENTS and (on_app_event := callbacks.get("on_app_event")):
                on_app_event(event, data)
            return
    if callback := cast(Json, callbacks).get(f"on_{event}"):
        callback(data["text"] if event == "text" else data)


def read_agent_stream(chunks: Iterable[bytes], **callbacks: Unpack[Callbacks]) -> AgentStreamTurn:
    """Parse the SSE stream `chunks` incrementally, and return the accumulated turn.

    A truncated stream is treated as ending in a retryable `error` event. Raise `TypeError` for an
    unknown name in `callbacks`.
    """
    _validate_callback_names(callbacks)
    turn, has_started = AgentStreamTurn(), False

    def read_until_disconnect() -> Iterator[bytes]:
        nonlocal has_started
        try:
            yield from chunks
        except httpx2.TransportError:
            has_started = True

    response = httpx2.Response(
        200,
        headers={"Content-Type": "text/event-stream"},
        content=read_until_disconnect(),
        default_encoding="utf-8-sig",
        request=httpx2.Request("GET", "/"),
    )
    for event in httpx2.EventSource(response, max_event_size=None):
        has_started = True
        turn.last_event_id = event.id
        try:
            data = json.loads(event.data)
        except ValueError, RecursionError:
            continue
        apply_agent_event(turn, event.event, data, **callbacks)
    if has_started and not turn.done and turn.error is None:
        error = {"message": "The stream ended before the answer did.", "retryable": True}
        apply_agent_event(turn, "error", error, **callbacks)
    return turn


class ChatError(Exception):
    """The server responded with an HTTP error `status`."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, code, message)
        self.status, self.code, self.message = status, code, message

    def __str__(self) -> str:
        return f"{self.status} {self.code}: {self.message}"


class ChatClient:
    """A client for one visitor of the chat at `base_url`, such as `https://shop.example/chat`.

    Without a `token` it requests one, as a guest or as the customer in the signed `identity`.
    With `resumable=True`, an answer continues after a disconnect, and `watch` reconnects to it.
    Each request raises `ChatError` for an HTTP error status.
    """

    def __init__(
        self,
        base_url: str,
        token: str | None = None,
        identity: str | None = None,
        *,
        resumable: bool = False,
        headers: Mapping[str, str] | None = None,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        self._token = token
        self._identity = identity
        self._params = {"resumable": "1"} if resumable else {}
        # The server pings every 15 s, so a 60 s read timeout indicates a dead connection.
        self._http = httpx2.Client(
            base_url=f"{base_url.rstrip('/')}/api", headers=headers, transport=transport, timeout=60
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection pool."""
        self._http.close()

    @cached_property
    def token(self) -> str:
        """The bearer token. Pass it to another `ChatClient` to access the same conversations."""
        if self._token is not None:
            return self._token
        body = {} if self._identity is None else {"identity": self._identity}
        return str(_raise_for_status(self._http.post("/visitors", json=body)).json()["token"])

    def start(self) -> str:
        """Create a conversation, and return its id."""
        return str(self._send_request("POST", "/conversations", {}).json()["id"])

    def messages(self, conversation_id: str) -> list[Json]:
        """Return the conversation's messages, oldest first."""
        return list(self._send_request("GET", _build_path(conversation_id)).json()["messages"])

    def delete(self, conversation_id: str) -> None:
        """Delete the conversation permanently."""
        self._send_request("DELETE", _build_path(conversation_id))

    def stop(self, conversation_id: str) -> None:
        """Stop the running answer, if there is one."""
        self._send_request("POST", f"{_build_path(conversation_id)}/stop", {})

    def send(
        self,
        conversation_id: str,
        text: str,
        *,
        message_id: str | None = None,
        photos: Iterable[bytes] = (),
        **callbacks: Unpack[Callbacks],
    ) -> AgentStreamTurn:
        """Send `text`, and read the answer. Resending the same `message_id` stores one message."""
        body: Json = {"text": text} | ({} if message_id is None else {"id": message_id})
        if data_urls := [f"data:;base64,{b64encode(photo).decode()}" for photo in photos]:
            body["photos"] = data_urls
        path = f"{_build_path(conversation_id)}/messages"
        return self._stream_turn("POST", path, callbacks, body)

    def resume(
        self,
        conversation_id: str,
        *,
        approved: Iterable[str] = (),
        rejected: Iterable[str] = (),
        client_tool_results: Mapping[str, Any] = frozendict(),
        **callbacks: Unpack[Callbacks],
    ) -> AgentStreamTurn:
        """Resolve pending tool calls by their ids, and read the rest of the answer."""
        results = [
            {"toolCallId": call_id, "result": result}
            for call_id, result in client_tool_results.items()
        ]
        body = {"approved": [*approved], "rejected": [*rejected], "clientToolResults": results}
        return self._stream_turn("POST", f"{_build_path(conversation_id)}/resume", callbacks, body)

    def retry(self, conversation_id: str, **callbacks: Unpack[Callbacks]) -> AgentStreamTurn:
        """Regenerate the latest answer, and read it."""
        return self._stream_turn("POST", f"{_build_path(conversation_id)}/retry", callbacks, {})

    def watch(
        self, conversation_id: str, *, last_event_id: str = "", **callbacks: Unpack[Callbacks]
    ) -> AgentStreamTurn:
        """Read the latest answer from its start, or only the events after `last_event_id`."""
        path = f"{_build_path(conversation_id)}/stream"
        return self._stream_turn("GET", path, callbacks, last_event_id=last_event_id)

    def _get_auth_headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def _send_request(self, method: str, path: str, body: Json | None = None) -> httpx2.Response:
        return _raise_for_status(
            self._http.request(method, path, json=body, headers=self._get_auth_headers())
        )

    def _stream_turn(
        self,
        method: str,
        path: str,
        callbacks: Callbacks,
        body: Json | None = None,
        last_event_id: str = "",
    ) -> AgentStreamTurn:
        _validate_callback_names(callbacks)
        headers = self._get_auth_headers()
        if last_event_id:
            headers["Last-Event-ID"] = last_event_id
        with self._http.stream(
            method, path, json=body, headers=headers, params=self._params
        ) as response:
            turn = read_agent_stream(_raise_for_status(response).iter_bytes(), **callbacks)
        turn.last_event_id = turn.last_event_id or last_event_id
        return turn


def _build_path(conversation_id: str) -> str:
    return f"/conversations/{quote(conversation_id, safe='')}"


def _validate_callback_names(callbacks: Callbacks) -> None:
    if unknown_names := callbacks.keys() - Callbacks.__annotations__.keys():
        raise TypeError(f"Unknown callback names: {', '.join(sorted(unknown_names))}")


def _raise_for_status(response: httpx2.Response) -> httpx2.Response:
    """Return `response` if its status is 2xx, and otherwise raise `ChatError`."""
    if response.is_success:
        return response
    try:
        error = json.loads(response.read())["error"]
        code, message = error["code"], error["message"]
    except ValueError, KeyError, TypeError:  # Not the API's format, such as a proxy's error page.
        code, message = "http_error", response.reason_phrase
    raise ChatError(response.status_code, code, message)
