"""Caching and scheduling the rendering of long conversations."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

from flask import Flask

from chatapp import markdown
from chatapp.limits.throttle import CpuThrottle
from chatapp.testing import Text, ToolCall
from chatapp.web.templates import TemplateRenderer
from tests.support.waiting import wait_until

TABLE = "| a | b |\n| - | - |\n" + "| one | two |\n" * 100


def test_concurrent_page_loads_render_text_and_cards_once(
    chat, claude, harness, customer, tmp_path, monkeypatch
):
    @chat.tool(card="rows.html")
    def list_rows() -> list[int]:
        return list(range(500))

    renders, render_markdown = [], markdown.render

    def record_card_render(result):
        renders.append("card")
        return result

    def record_markdown_render(text, **options):
        renders.append(text[0])
        return render_markdown(text, **options)

    (tmp_path / "rows.html").write_text("<p>{{ result | record_render | length }} rows</p>")
    harness.app.jinja_env.filters["record_render"] = record_card_render
    monkeypatch.setattr(markdown, "render", record_markdown_render)
    for number in range(3):
        claude.reply(ToolCall("list_rows"))
        claude.reply(Text(f"{number}\n\n{TABLE}", size=1000))
        customer.ask()
    with ThreadPoolExecutor(14) as pool:
        pages = list(pool.map(lambda _: customer.get_page(), range(14)))
    assert {(page.count("<table"), page.count("500 rows")) for page in pages} == {(3, 3)}
    assert sorted(renders) == ["0", "1", "2", "card", "card", "card"]


def test_cache_evicts_least_recently_used_entry(monkeypatch):
    monkeypatch.setattr("chatapp.web.templates.MAX_CACHED_CHARS", 2_500)
    renderer, misses = TemplateRenderer(Flask(__name__)), []

    def render_html(key):
        misses.append(key)
        return key * 1000

    for key in "abacab":
        assert (
            renderer.render_cached((key,), partial(render_html, key), nullcontext()) == key * 1000
        )
    assert misses == [*"abcb"]


def test_heavy_renders_are_serialized_without_blocking_light_renders(gate):
    throttle, log = CpuThrottle(), []

    def run_render(name, is_heavy):
        with throttle.throttle(name, is_heavy):
            log.append(name)
            if name == "first":
                gate.wait()
                log.append("first finished")

    with ThreadPoolExecutor(3) as pool:
        pool.submit(run_render, "first", True)
        wait_until(lambda: log)
        pool.submit(run_render, "second", True)
        pool.submit(run_render, "light", False).result()
        gate.set()
    assert log == ["first", "light", "first finished", "second"]
