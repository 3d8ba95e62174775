"""Checks that a test runs in a subprocess, because gevent's monkey patches are irreversible."""

from gevent import monkey

monkey.patch_all()

import time
from threading import Event

import anthropic
import gevent
import httpx2

from chatapp.llm import ModelClient, RequestCancelledError
from chatapp.settings import load_settings
from chatapp.testing import Wait
from tests.llm.helpers import TIMEOUT_SECONDS, ResponseReader
from tests.llm.servers import RecordingClaude


def call_in_native_thread(function):
    gevent.get_hub().threadpool.apply(function)


def check_cancellation(claude, model, invoke):
    claude.reply("Hi", Wait(Event()))
    reader = ResponseReader(model).read_next_text()
    greenlet = gevent.spawn(reader.read)
    time.sleep(0.02)
    invoke(reader.cancellation.cancel)
    assert isinstance(greenlet.get(timeout=TIMEOUT_SECONDS).error, RequestCancelledError)
    assert claude.requests[-1].disconnected.wait(TIMEOUT_SECONDS)


def check_backlog_skips_frame_wait_and_yields_control(claude, model):
    claude.reply("Hi", Wait(release := Event()), "word" * 600)
    frame_texts = []
    reader = ResponseReader(
        model, wait_for_frame=lambda: frame_texts.append(reader.text)
    ).read_next_text()
    release.set()
    claude.wait_until_delivered()
    reader.read_next_text()
    other_greenlet = gevent.spawn(lambda: reader.text)
    assert reader.read().text == "Hi" + "word" * 600
    assert other_greenlet.ready() and other_greenlet.value != reader.text
    assert frame_texts == ["Hi"]


with RecordingClaude() as claude:
    settings = load_settings(claude.settings, ".")
    http_client = httpx2.Client(trust_env=False)
    host_client = anthropic.Anthropic(
        api_key=settings.api_key, base_url=claude.url, http_client=http_client
    )
    for model in (ModelClient(settings), ModelClient(settings, host_client)):
        for invoke in (gevent.spawn, call_in_native_thread):
            check_cancellation(claude, model, invoke)
    check_backlog_skips_frame_wait_and_yields_control(claude, ModelClient(settings))
