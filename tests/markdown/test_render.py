"""The output of `render`."""

import pytest

from chatapp.markdown import LiveMarkdown, render

from .dom import INLINE_TAGS, DomClient, get_visible_text, parse_html
from .examples import PROJECT_ROOT, load_spec_examples

# The spec examples that differ as docs/markdown.md describes, excluding the raw HTML sections.
KNOWN_DIFFERENCES = {
    "commonmark": {
        *(21, 31, 201, 308, 309, 344, 475, 476, 477, 491, 494, 524, 536, 642, 643),  # raw HTML
        *(346, 596, 598, 599, 601),  # disallowed URLs
        *(602, 606, 608, 611, 612),  # bare URLs, from GFM
        356,  # 5*6*78
        *(207, 208, 210, 317, 537, 538, 544, 545, 563, 565, 567, 571, 592),  # unused definitions
        *(194, 203, 204),  # definitions whose value is not a URL
        *(216, 581),  # a heading that is only a definition, and an image without alt text
    },
    "gfm": {204, 628},  # extra cells, ftp
}


def iterate_structure(element):
    """Yield the tags and text in `element`, without wrappers, list item `<p>`s or `<img>`s."""
    yield element.text or ""
    for child in element:
        separator = "" if child.tag in INLINE_TAGS else " "
        if child.tag == "img":
            yield child.get("alt", "")
        elif child.tag in ("div", "span", "label") or (element.tag, child.tag) == ("li", "p"):
            if child.get("class") != "link-host":
                yield from (separator, *iterate_structure(child), separator)
        elif child.tag != "button":
            attributes = [
                child.get(name) for name in ("href", "title", "start", "align", "checked")
            ]
            yield f"{separator}<{child.tag} {attributes}>{separator}"
            yield from iterate_structure(child)
            yield f"{separator}</>{separator}"
        yield child.tail or ""


@pytest.mark.parametrize("name", KNOWN_DIFFERENCES)
def test_render_matches_spec_except_known_differences(name):
    def normalize_html(html):
        return "".join(iterate_structure(parse_html(html))).split()

    differences = {
        example["example"]
        for example in load_spec_examples(name)
        if example["section"] not in ("HTML blocks", "Raw HTML")
        and normalize_html(render(example["markdown"])) != normalize_html(example["html"])
    }
    assert differences == KNOWN_DIFFERENCES[name]


@pytest.mark.parametrize(
    ("text", "expected_html"),
    [
        ("~~old~~ ~new~", "<del>old</del> ~new~"),
        ("**注意：**退货", "<strong>注意：</strong>退货"),
        ("20*30*40 and ****-****-4242", "20*30*40 and ****-****-4242"),
        ("a<br>b", "a&lt;br&gt;b"),
        ("![a *b*](https://cdn.example/a.png)", "a b"),
        ("Ask a_b@shop.example.", 'Ask <a href="mailto:a_b@shop.example">a_b@shop.example</a>.'),
        ("shop.example and setup.py", "shop.example and setup.py"),
    ],
)
def test_inline_extensions_render_expected_html(text, expected_html):
    assert render(text) == f'<p dir="auto">{expected_html}</p>'


def test_incomplete_syntax_is_repaired_only_with_cut():
    text = "See **the [terms](https://shop.ex"
    assert get_visible_text(parse_html(render(text))) == text
    assert render(text, cut=True) == '<p dir="auto">See <strong>the <span>terms</span></strong></p>'


def test_loose_and_tight_lists_render_identically():
    assert render("- a\n\n- b") == render("- a\n- b") == '<ul dir="auto"><li>a</li><li>b</li></ul>'


def test_table_alignment_uses_no_inline_styles():
    html = render("| a | b |\n|:-:|--:|\n| 1<br>2 | 3 |")
    assert '<td align="center">1<br>2</td><td align="right">3</td>' in html
    assert "style" not in html


@pytest.mark.parametrize("language", ["python", "JS", "html", "yml", "c", "nonsense", ""])
def test_code_block_text_content_equals_source(language):
    code = '\nk: "<b>"\n\tif a < "b&": /* 1\n\n  2 */ \x0c\n' * 90
    [block] = parse_html(render(f"```{language}\n{code}```"))
    assert "".join(block.itertext()) == code
    assert block.get("data-language", "") == language
    assert (block.find(".//code/span/span") is None) == (language in ("nonsense", ""))


def test_copy_label_sets_button_aria_label():
    label, text = 'Copier "tout"', "```\na\n```\n"
    for html in render(text, copy_label=label), LiveMarkdown("a", copy_label=label).open(text):
        assert parse_html(html).find("div/button").get("aria-label") == label


@pytest.mark.parametrize("text", ["", " \n\n"])
def test_blank_text_renders_empty(text):
    assert render(text) == render(text, cut=True) == ""
    assert DomClient(text).close().patches == []


def test_docs_example_runs():
    docs_text = (PROJECT_ROOT / "docs" / "markdown.md").read_text()
    exec(docs_text.split("```python\n")[1].split("```")[0], {})
