"""Converting HTML pages to the text that a visitor sees."""

import json

import pytest

from chatapp.shop.help.article import DocumentReadError
from chatapp.shop.help.ingestion.formats import convert_web_page
from chatapp.shop.help.ingestion.html import parse_html


def convert_page(markup, charset=None):
    return convert_web_page("page.html", parse_html(markup, charset), str)


def convert_main(markup):
    return convert_page(f"<main>{markup}</main>").markdown


def convert_table(markup):
    lines = convert_main(f"<table>{markup}</table>").splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "---" not in line]


def encode_email(address):
    return bytes([0x5A, *(byte ^ 0x5A for byte in address.encode())]).hex()


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (
            "<tr><th>Fit<th>Size<tr><td rowspan=2>Tall<td>S<tr><td>L",
            [["Fit", "Size"], ["Tall", "S"], ["Tall", "L"]],
        ),
        (
            "<tr><th>To<th>Box<th>Bag<tr><td>Peru<td colspan=2 rowspan=0>Free<tr><td>Chad",
            [["To", "Box", "Bag"], ["Peru", "Free", "Free"], ["Chad", "Free", "Free"]],
        ),
        (
            "<thead><tr><th rowspan=2>Size<th colspan=2>Waist<tr><th>cm<th>in</thead>"
            "<tbody><tr><td>S<td>76<td>30<tr><td colspan=3>Runs small",
            [["Size", "Waist cm", "Waist in"], ["S", "76", "30"], ["Runs small", "", ""]],
        ),
        (
            "<tr><td><table><tr><th>To<th>Fee<tr><td>Peru<td>9</table>",
            [["To", "Fee"], ["Peru", "9"]],
        ),
    ],
)
def test_table_values_stay_under_their_headings(markup, expected):
    assert convert_table(markup) == expected


def test_table_with_caption_has_a_delimiter_row():
    markdown = convert_main("<table><caption>Fees</caption><tr><th>To<tr><td>Peru</table>")
    assert markdown == "Fees\n\n| To |\n| --- |\n| Peru |"


def test_excessive_cell_spans_are_rejected():
    with pytest.raises(DocumentReadError, match="merged cells"):
        convert_table("<tr><td rowspan=0 colspan=100>A" * 100)


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('<img src="a.png" alt="Included">', "Included"),
        ('<svg aria-label="No"><path/></svg>', "No"),
        ("<svg><title>Yes</title></svg>", "Yes"),
        ('<span aria-label="Yes"><svg></svg></span>', "Yes"),
        ('<span aria-label="No"><i class="icon"></i></span>', "No"),
        ('<i class="icon-tick"></i><span class="sr-only">Yes</span>', "Yes"),
        ('<i class="fa fa-check"></i>', "✓"),
        ('<i class="fa fa-times"></i> Sale goods', "✗ Sale goods"),
        ('<img src="/i/green-tick.png?v=2">', "✓"),
        ('<img src="delivery-times.png"> Post', "Post"),
        ('<img src="boot.jpg" alt="A boot"> Boots', "Boots"),
    ],
)
def test_icon_in_cell_becomes_text(markup, expected):
    [_, [cell]] = convert_table(f"<tr><th>Returns<tr><td>{markup}")
    assert " ".join(cell.split()) == expected


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<b>Never&nbsp;</b>iron<i>&nbsp;it</i>", "**Never** iron *it*"),
        ("in<b> </b>9<em>&nbsp;</em>days", "in 9 days"),
        ('<a href="/a"><b>Ask&nbsp;</b></a>us', "[**Ask**](/a) us"),
        ("60<sup>2</sup> days", "60 ² days"),
        ('<b>60</b><a href="#n"><sup>2</sup></a> days', "**60** ² days"),
        ("$9<sup>95</sup>/month", "$9 ⁹⁵/month"),
        ("$9<small>95</small>", "$9 ⁹⁵"),
        ("$9<sup>.95</sup>", "$9.95"),
        ('$9<span style="vertical-align: super">95</span>', "$9 ⁹⁵"),
        ("2<sup>3</sup>/<sub>4</sub> in", "2 3/4 in"),
        ("<sup>1</sup>14 days", "¹ 14 days"),
        ("5 m<sup>2</sup> of CO<sub>2</sub> on the 1<sup>st</sup>", "5 m² of CO₂ on the 1st"),
    ],
)
def test_inline_markup_does_not_join_words_or_numbers(markup, expected):
    assert convert_main(f"<p>{markup}</p>") == expected


@pytest.mark.parametrize(
    "markup",
    [
        '<nav><a role="tab" aria-controls="b">Asia</a><a role="tab" aria-controls="a">EU</a></nav>'
        '<div id="a">Free</div><div id="b" hidden>Paid</div>',
        '<button role="tab" id="a">EU</button><button role="tab" id="b">Asia</button>'
        '<p role="tabpanel" aria-labelledby="a">Free<p role="tabpanel" aria-labelledby="b">Paid',
        '<ul class="nav"><li><a data-toggle="tab" href="#a">EU</a>'
        '<li><a data-toggle="tab" href="#b">Asia</a></ul><div class="tab-content">'
        '<div class="tab-pane" id="a">Free</div><div class="tab-pane" id="b">Paid</div></div>',
        '<ul class="tabs"><li>EU<li>Asia</ul>'
        '<div class="tabs__content">Free</div><div class="tabs__content">Paid</div>',
        '<div role="tab"><button>EU</button></div><div role="tab"><button>Asia</button></div>'
        '<div role="tabpanel">Free</div><div role="tabpanel">Paid</div>',
        '<div class="tabs"><button>EU</button><button>Asia</button>'
        '<div class="tab-panel">Free</div><div class="tab-panel">Paid</div></div>',
    ],
)
def test_tab_panel_follows_its_name(markup):
    assert convert_main(markup) == "## EU\n\nFree\n\n## Asia\n\nPaid"


@pytest.mark.parametrize(
    "overlay",
    [
        '<div id="CartDrawer"><h1>Your cart</h1><p>It is empty.</p></div>',
        "<cart-drawer><article><h1>Your cart</h1><p>It is empty.</p></article></cart-drawer>",
        '<div id="CybotCookiebotDialog"><p>We measure visits.</p></div>',
        '<div class="x1"><p>We use cookies.</p><button>Accept</button></div>',
        '<div class="x2"><p>We use cookies. <a href="#">Accept</a></p></div>',
        '<div class="x3"><h1>Your bag</h1><p>It is empty.</p></div>',
        '<div style="position: fixed"><p>Get 10% off.</p></div>',
    ],
)
def test_overlay_is_removed_from_page_without_main(overlay):
    content = '<div class="has-cart-drawer"><h1>Care</h1><p>Wash it cold.</p></div>'
    article = convert_page(f"<title>Care | Acme</title><body>{overlay}{content}")
    assert (article.title, article.markdown) == ("Care", "Wash it cold.")


def test_cookie_policy_is_not_removed_as_an_overlay():
    markup = '<body><div class="cookie-notice"><h1>Cookies</h1><p>We set two.</p></div>'
    assert convert_page(markup).markdown == "We set two."


@pytest.mark.parametrize(
    "markup",
    [
        '<h1>Privacy</h1><section id="cookie-consent"><h2>Cookie consent</h2><p>Withdraw it.',
        '<div id="content"><h1>Privacy</h1><p>Hello.</p></div><div><p>Withdraw it.',
    ],
)
def test_section_of_page_without_main_is_kept(markup):
    assert "Withdraw it." in convert_page(f"<title>Privacy</title><body>{markup}").markdown


def test_tab_without_a_panel_does_not_label_another():
    markdown = convert_main(
        '<a role="tab" aria-controls="a">EU</a><a role="tab" aria-controls="b">Asia</a>'
        '<div role="tabpanel" id="a">Free</div>'
    )
    assert markdown == "Asia\n\n## EU\n\nFree"


def test_cloudflare_protected_email_is_decoded():
    encoded = encode_email("care@shop.example")
    markdown = convert_main(
        f'<a href="/cdn-cgi/l/email-protection#{encoded}">'
        f'<span data-cfemail="{encoded}">[email protected]</span></a>'
    )
    assert markdown == "[care@shop.example](mailto:care@shop.example)"


def test_faq_data_adds_only_the_missing_entries():
    questions = [
        {"@type": "Question", "name": name, "acceptedAnswer": {"text": text}}
        for name, text in [("Wrap?", "<p>For free.</p>"), ("Mend?", "For <b>life</b>.")]
    ]
    data = json.dumps({"@graph": [{"@type": "FAQPage", "mainEntity": questions}]})
    article = convert_page(
        '<script type="application/ld+json">{broken</script>'
        f'<script type="application/ld+json">{data}</script><main><h3>Wrap?</h3>For free.</main>'
    )
    assert article.markdown == "### Wrap?\n\nFor free.\n\n### Mend?\n\nFor **life**."


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("Shift_JIS", "cp932", "①返品"),
        ("gb2312", "gbk", "退貨"),
        ("euc-kr", "cp949", "똠 반품"),
        ("iso-8859-1", "cp1252", "L’envoi: 6 €"),
        ("", "cp1252", "Expédié dès le deuxième jour"),
        ("", "cp1251", "Возврат товара в течение месяца"),
    ],
)
def test_bytes_are_decoded_as_in_a_browser(label, codec, text):
    assert convert_page(f'<meta charset="{label}"><p>{text}'.encode(codec)).markdown == text
    assert convert_page(f"<p>{text}".encode(codec), label).markdown == text


def test_undecodable_word_is_masked_and_reported():
    article = convert_page(b"<p>It costs \xa35 to send a parcel back.", "utf-8")
    assert article.markdown == "It costs (unreadable) to send a parcel back."
    assert "invalid characters" in article.omissions[0]


def test_page_in_the_wrong_encoding_is_rejected():
    with pytest.raises(DocumentReadError, match="encoding"):
        convert_page("<p>Возврат товара".encode("cp1251"), "utf-8")
