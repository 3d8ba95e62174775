"""Patches applied by htmx, in Chromium, under a strict CSP."""

from html import escape

import pytest
from axe_playwright_python.sync_playwright import Axe

from chatapp.markdown import LiveMarkdown, render

from .dom import split_text
from .examples import ANSWERS, PROJECT_ROOT, STREAMING_CASES, load_spec_examples

PAGE_HTML = """<!doctype html><html lang="en" class="chatapp">
<meta charset="utf-8"><title>Prose</title>
<meta name="htmx-config" content='{"defaultSettleDelay": 0}'>
<link rel="stylesheet" href="/chat.css"><link rel="stylesheet" href="/theme.css">
<link rel="stylesheet" href="/prose.css">
<script src="/vendor/htmx.min.js"></script>
<main><h1>Chat</h1><article aria-busy="true"><div class="parts">
<div class="prose" id="root"></div></div></article></main>"""
THEME_CSS = """:root { --link: var(--light, #0a55b0) var(--dark, #86c2ff); }
body { display: block; }"""
SWAP_SCRIPT = """async events => {
  for (const text of events)
    await htmx.swap({text, target: root, sourceElement: root, swap: "none"})
}"""
COMPARE_SCRIPT = """html => {
  const actual = root.cloneNode(true), expected = root.cloneNode()
  actual.normalize()
  expected.innerHTML = html
  return actual.isEqualNode(expected) || actual.innerHTML
}"""
WIDE_CODE = "a_long_name = " * 12
SAMPLE_MARKDOWN = f"""## Your order

It is **on its way**: see [tracking](https://track.example/1) or quote `A-4417`.

- [x] Label created
- [ ] Parcel received

| Service | Arrives | Insurance | Signature | Tracking | Cost |
|---|---|---|---|---|--:|
| Express | Tomorrow | Included | Required | Included | $12.00 |

> Fuel cannot travel by air.

```python
def total(lines):  # in cents
    {WIDE_CODE}sum(lines, 0) or "none"
```

- طلبك **قيد الشحن** الآن.
"""


def handle_route(route):
    path = route.request.url.removeprefix("http://prose.test/")
    if not path:
        headers = {"Content-Security-Policy": "default-src 'self'"}
        route.fulfill(body=PAGE_HTML, content_type="text/html", headers=headers)
    elif path == "theme.css":
        route.fulfill(body=THEME_CSS, content_type="text/css")
    else:
        route.fulfill(path=PROJECT_ROOT / "static" / path)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.route("**/*", handle_route)
    page.goto("http://prose.test/")
    yield page
    page.close()


def format_event(patches):
    return "".join(
        f'<hx-partial hx-target="{escape(target)}" hx-swap="{swap}">{html}</hx-partial>'
        for target, swap, html in patches
    )


def feed_text(live, text, delta_size=5):
    return [
        format_event(patches)
        for delta in split_text(text, delta_size)
        if (patches := live.feed(delta))
    ]


def set_root_html(page, html):
    page.evaluate("html => { root.innerHTML = html }", html)


def assert_htmx_matches_render(page, texts, delta_size):
    streams = []
    for text in texts:
        live = LiveMarkdown("root")
        initial_html = live.open(text[:delta_size])
        events = [*feed_text(live, text[delta_size:], delta_size), format_event(live.close())]
        streams.append([initial_html, events, render(text)])
    results = page.evaluate(
        f"""async streams => {{
          const results = []
          for (const [initialHtml, events, expectedHtml] of streams) {{
            root.innerHTML = initialHtml
            await ({SWAP_SCRIPT})(events)
            results.push(({COMPARE_SCRIPT})(expectedHtml))
          }}
          return results
        }}""",
        streams,
    )
    mismatches = [
        (text, html) for text, html in zip(texts, results, strict=True) if html is not True
    ]
    assert mismatches == []


def test_htmx_patches_match_render(page):
    assert_htmx_matches_render(
        page, [SAMPLE_MARKDOWN, *(case["markdown"] for case in STREAMING_CASES)], delta_size=2
    )
    assert_htmx_matches_render(page, list(ANSWERS.values()), delta_size=45)


def test_htmx_patches_match_render_for_spec_examples(page):
    examples = load_spec_examples("commonmark") + load_spec_examples("gfm")
    assert_htmx_matches_render(page, [example["markdown"] for example in examples], delta_size=3)


@pytest.mark.parametrize(
    ("prefix", "suffix"),
    [
        ("Keep these words", " and **bold** [a link](/a), [aside] or https://a.example *a\n\nEnd"),
        ("1. Keep these words", " here\n\n2. The list turns loose\n\n   Twice.\n\nEnd"),
        ("| A |\n|-|\n| Keep these words", " |\n" + "| more |\n" * 40 + "\nEnd"),
        ("Keep these words", " and [this][t].\n\nEnd\n\n[t]: /late"),
        ("```\nKeep these words", "\nmore" * 40 + "\n```\nEnd"),
    ],
    ids=["paragraph", "list", "table", "late definition", "plain code"],
)
def test_patches_preserve_selection(page, prefix, suffix):
    live = LiveMarkdown("root")
    set_root_html(page, live.open(""))
    page.evaluate(SWAP_SCRIPT, feed_text(live, prefix, delta_size=3))
    assert page.evaluate("find('these words')")
    page.evaluate(SWAP_SCRIPT, [*feed_text(live, suffix, delta_size=3), format_event(live.close())])
    assert page.evaluate("String(getSelection())") == "these words"


@pytest.mark.parametrize(
    ("prefix", "suffix", "selector"),
    [
        (f"1. Run\n   ```py\n   {WIDE_CODE}", "1\n   b = 2" * 40 + "\n   ```\n\n2. Done", "pre"),
        ("|wide" * 12 + "\n" + "|-" * 12 + "\n", "| a | b |\n" * 40 + "\nDone", ".table"),
    ],
    ids=["code", "table"],
)
def test_patches_preserve_horizontal_scroll(page, prefix, suffix, selector):
    live = LiveMarkdown("root")
    set_root_html(page, live.open(prefix))
    page.locator(selector).evaluate("element => { element.scrollLeft = 90 }")
    page.evaluate(SWAP_SCRIPT, [*feed_text(live, suffix), format_event(live.close())])
    assert page.locator(selector).evaluate("element => element.scrollLeft") == 90
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_selected_code_equals_source(page):
    code = "\n".join(f"a = {number}" if number % 5 else "" for number in range(1, 50))
    set_root_html(page, render(f"```py\n{code}\n```"))
    page.evaluate("getSelection().selectAllChildren(root)")
    assert page.evaluate("String(getSelection())").strip() == code


def test_each_block_has_own_computed_direction(page):
    set_root_html(page, render("Hello\n\nمرحبا\n\n- مرحبا\n\n> مرحبا\n>\n> ```\n> a\n> ```"))
    directions = page.locator("#root :is(p, li, pre)").evaluate_all(
        "elements => elements.map(element => getComputedStyle(element).direction)"
    )
    assert directions == ["ltr", "rtl", "rtl", "rtl", "ltr"]


def test_wide_cjk_table_scrolls_instead_of_wrapping(page):
    set_root_html(page, render("|商品" * 7 + "\n" + "|-" * 7 + "\n" + "|三到五个工作日" * 7))
    assert page.locator("td").first.bounding_box()["height"] < 45
    assert page.locator(".table").evaluate("table => table.scrollWidth > table.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("number", ["9400 1118 9922", "+966 11 234", "٠٥٥ ١٢٣ ٤٥٦٧"])
def test_grouped_number_in_rtl_text_is_laid_out_ltr(page, number):
    set_root_html(page, render(f"الرقم {number} شكرا"))
    x_positions = page.locator("bdo").evaluate(
        """({firstChild: text}) => [...text.data].map((_, index) => {
          const range = new Range()
          range.setStart(text, index)
          range.setEnd(text, index + 1)
          return range.getBoundingClientRect().left
        })"""
    )
    assert x_positions == sorted(x_positions)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_reports_no_violations(page, scheme):
    page.emulate_media(color_scheme=scheme)
    set_root_html(
        page,
        render(SAMPLE_MARKDOWN + '\n```py\n# a\ndef b(): 1, "c"\n```\n\n| | A |\n|-|-|\n| b | c |'),
    )
    assert page.locator(".c, .k, .s, .n, .f").count() >= 10
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
