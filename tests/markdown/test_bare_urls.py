"""Where a bare URL ends, in prose of any script."""

from urllib.parse import unquote

import pytest

from chatapp.markdown import render

from .dom import DomClient, parse_html, serialize_content


def assert_links_to(url, following_text):
    text = f"You can read all about it at {url}{following_text} end"
    root = parse_html(render(text))
    link = root.find("p/a")
    assert link.text == url
    assert unquote(link.get("href")) == (f"http://{url}" if url.startswith("www.") else url)
    client = DomClient().feed(*text)
    assert serialize_content(client.root) == serialize_content(root)
    assert serialize_content(client.close().root) == serialize_content(root)
    return client


@pytest.mark.parametrize("punctuation", "،؛؟\u06d4»«¡।\u0589።®\u061c\u200f，。」”…")
@pytest.mark.parametrize("url", ["www.shop.example", "https://shop.example/帮助/إرجاع"])
def test_non_ascii_punctuation_ends_url(url, punctuation):
    assert_links_to(url, f"{punctuation}more")


@pytest.mark.parametrize(
    "path",
    [
        *("帮助/退货政策", "zh/第2代T恤?颜色=红", "search?q=帐篷&page=2", "faq#退货", "tent-帐篷"),
        *("よくある質問/配送・返品", "도움말/반품", "คืนสินค้า", "वापसी", "größe", "می\u200cخرم"),
    ],
)
def test_path_in_any_script_is_linked_once_it_is_complete(path):
    client = assert_links_to(f"https://shop.example/{path}", "。")
    assert {patch.swap for patch in client.patches} == {"beforeend"}


@pytest.mark.parametrize("path", ["T恤.html", "iphone手机壳/red", "靴を洗う方法/"])
def test_unspaced_word_before_url_syntax_is_linked(path):
    url = f"https://shop.example/{path}"
    assert DomClient().feed(*f"见{url}。").close().root.findtext("p/a") == url


@pytest.mark.parametrize(
    ("url", "following_text"),
    [
        ("https://shop.example", "了解退货/换货"),
        ("https://shop.example/returns", "了解退货/换货"),
        ("https://shop.example/帮助", ",然后"),
        ("https://shop.example/", "をご覧ください"),
        ("https://shop.example/返品", "をご覧ください"),
        ("https://shop.example/returns", "에서"),
        ("www.shop.example", ",ثم"),
    ],
)
def test_adjacent_prose_is_not_linked(url, following_text):
    assert_links_to(url, following_text)
