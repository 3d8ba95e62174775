"""Untrusted text cannot inject markup, or cause unbounded CPU use or output."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatapp.markdown import budget, render

from .dom import DomClient, get_visible_text, parse_html, serialize_content, split_text

ALLOWED_TAGS = {
    *("p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "li", "blockquote", "hr", "br", "div"),
    *("table", "thead", "tbody", "tr", "th", "td", "pre", "code", "button", "label", "input"),
    *("a", "em", "strong", "del", "span", "sup", "bdo"),
}
ALLOWED_ATTRIBUTES = {
    *("dir", "class", "href", "title", "target", "rel", "start", "align", "tabindex", "type"),
    *("checked", "disabled", "aria-label", "data-language", "value"),
}
INJECTION_PAYLOADS = [
    "</hx-partial></template><script>alert(1)</script>",
    '" hx-get="/x" onclick="a()',
    "\r\revent: done\r\rdata: x",
    "&#13;&#0;&lt;img src=x&gt;\0\ud800",
    "<img src=x onerror=a()><br hx-get=/x>",
]
TEMPLATES = [
    *("{}", "`{}`", "```{}\n", "```html\n{}\n```", "| a |\n|-|\n| {} |", "![{}](/a)"),
    *("[a](<{}>)", "[a](/b '{}')", "[{}](/b)", "https://a.example/{}", "<https://a.example/{}>"),
]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(TEMPLATES), st.sampled_from(INJECTION_PAYLOADS), st.integers(1, 9))
def test_output_contains_only_allowed_tags_and_attributes(template, payload, delta_size):
    text = template.format(payload)
    client = DomClient().feed(*split_text(text, delta_size)).close()
    for html in [render(text), *(patch.html for patch in client.patches)]:
        assert not {*b"\r\0"} & {*html.encode()}
        assert "</hx-" not in html and "</template" not in html
        for element in parse_html(html).iterfind(".//*"):
            assert element.tag in ALLOWED_TAGS
            assert set(element.attrib) <= ALLOWED_ATTRIBUTES


@pytest.mark.parametrize(
    "url",
    [
        *("javascript:a()", "JaVaScRiPt:a()", "&#106;avascript:a()", "< javascript:a()>"),
        *("data:text/html,a", "file:///a", "ftp://a.example", "https:a.example", "///a.example"),
        pytest.param("https://a.example/" + "a" * 2000, id="overlong"),
    ],
)
def test_disallowed_url_renders_only_label(url):
    assert render(f"[label]({url})") == '<p dir="auto">label</p>'


@pytest.mark.parametrize(
    ("url", "expected_href"),
    [
        *[(url, url) for url in ("/orders?a=1", "#top", "mailto:a@b.example", "tel:+441234")],
        (r"/\\a.example", "/%5Ca.example"),
        ("<java&#9;script:a()>", "java%09script:a()"),
    ],
)
def test_relative_mailto_and_tel_links_have_only_href(url, expected_href):
    [[link]] = parse_html(render(f"[label]({url})"))
    assert link.attrib == {"href": expected_href}


@pytest.mark.parametrize(
    ("text", "expected_host"),
    [
        ("[shop.example](https://other.example/a)", "other.example"),
        ("[a](//Other.example:8443)", "other.example"),
        ("[a](https://shop.example@other.example)", "other.example"),
        ("https://shop.example@other.example", "other.example"),
        ("https://shöp.example/a", "xn--shp-tna.example"),
        ("https://shop.example/a", None),
    ],
)
def test_external_link_opens_in_new_tab_and_displays_host(text, expected_host):
    [paragraph] = parse_html(render(text))
    assert paragraph[0].get("target") == "_blank"
    assert paragraph[0].get("rel") == "noopener noreferrer nofollow"
    assert paragraph.findtext("span[@class='link-host']") == (
        expected_host and f" ({expected_host})"
    )


PATHOLOGICAL_INPUTS = {
    "quotes closed by lazy continuation lines": "> # a\nb\n" * 1000,
    "repeatedly rescanned quotes": "> # a\nb\n" * 40 + ">\n" * 3000,
    "padded cells": "|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 1000,
    "brackets": "![" * 3000 + "*a*",
    "deep quotes": "> " * 5000 + "a",
    "deep lists": "- " * 5000 + "a",
    "definitions": "".join(f"[{number}]: /a\n" for number in range(1000)),
}


@pytest.mark.parametrize("name", PATHOLOGICAL_INPUTS)
def test_pathological_input_keeps_text_with_linear_output(name):
    text = f"**Before**\n\n{PATHOLOGICAL_INPUTS[name]}"
    html = render(text)
    root = parse_html(html)
    assert root.findtext("p/strong") == "Before"
    assert get_visible_text(root).count("a") == text.count("a")
    assert len(html) < 30 * len(text)
    client = DomClient().feed(*split_text(text, 200)).close()
    assert serialize_content(client.root) == serialize_content(root)


def test_repeated_references_to_long_definition_have_bounded_output():
    text = f"[a]: /{'b' * 1900}\n\n" + "[a] and more words\n\n" * 500
    assert len(render(text)) < 40 * len(text)


def test_deep_emphasis_is_flattened():
    root = parse_html(render("*a " * 1000 + "b" + " a*" * 1000))
    assert len(root.findall(".//em")) < 50
    assert get_visible_text(root).count("a") == 2000


@pytest.mark.parametrize(
    "code",
    [" " * 4000 + "1", "1;" * 300, "int a;\n" * (budget.MAX_HIGHLIGHTED_CHARACTERS // 6)],
    ids=["whitespace", "long line", "long block"],
)
def test_code_that_is_slow_to_lex_is_not_highlighted(code):
    assert "highlighted" in render("```c\nint a;\n```")
    assert "highlighted" not in render(f"```c\n{code}\n```")
