"""Ranking, relevance, language detection and passage splitting."""

import json
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bench.help import DATASETS_DIRECTORY, measure_accuracy
from chatapp.shop.help.article import Article
from chatapp.shop.help.search.index import Index, IndexMetadata, build_index
from chatapp.shop.help.search.languages import detect_language
from chatapp.shop.help.search.passages import MAX_PASSAGE_LENGTH, split_passages
from chatapp.shop.help.search.ranking import search_indexes

ARTICLES_BY_LANGUAGE = {
    "english": {
        "Returns": "Send anything back within 30 days. We refund you within a week.",
        "Shipping": "Parcels leave today if you order by noon. Delivery abroad costs $9.",
        "Opening hours": "We answer on weekdays from nine to five.",
        "Care": "Wax your leather boots, and do not dry them on a radiator.",
    },
    "german": {
        "Rückgaberecht": "Sie können die Ware innerhalb von 30 Tagen zurücksenden.",
        "Versand": "Das Paket ist in drei Tagen da. Der Versand kostet 5 Euro.",
    },
    "french": {
        "Délais": "L'expédition se fait sous deux jours, et la livraison est gratuite.",
        "Remboursements": "Nous vous remboursons dans la semaine.",
    },
    "spanish": {
        "Devoluciones": "Puedes devolver los productos en un plazo de 30 días.",
        "Envíos": "El pedido llega a tu casa en tres días.",
    },
    "greek": {"Επιστροφές": "Η επιστροφή γίνεται μέσα σε 14 ημέρες."},
    "russian": {"Доставка": "Мы отправляем заказы по будням, и это бесплатно."},
    "arabic": {"الشحن": "يَصِلُ الطلب في ثلاثة أيام من تاريخ الشراء إلى كل المدن."},
    "hindi": {"नीति": "सामान की वापसी मुफ़्त है"},
    "japanese": {"返品について": "商品到着後30日以内であれば返品できます。"},
    "chinese": {"运费": "订单满一百元免运费。鞋除外。"},
    "korean": {"안내": "환불은 일주일 걸립니다."},
    "thai": {"การคืนสินค้า": "คุณสามารถคืนสินค้าได้ภายในสามสิบวัน"},
}


def create_index(articles):
    return Index([build_index([Article(title, title, text) for title, text in articles.items()])])


def get_strong_titles(indexes, question):
    return [
        hit.article.title for hit in search_indexes(indexes, question, 5) if hit.is_strong_match
    ]


@pytest.mark.parametrize(
    ("language", "question", "expected_title"),
    [
        ("english", "Hi, could you tell me how I get refunded please?", "Returns"),
        ("english", "When are you open?", "Opening hours"),
        ("english", "retrun", "Returns"),
        ("english", "shiping to Norway", "Shipping"),
        ("english", "Do you deliver abroad?", "Shipping"),
        ("english", "What is the weather like today?", None),
        ("english", "Thanks!", None),
        ("english", "Do you have a zeppelin?", None),
        ("german", "Rückgabe", "Rückgaberecht"),
        ("german", "Wie geht die Rueckgabe?", "Rückgaberecht"),
        ("german", "Wie hoch sind die Versandkosten?", "Versand"),
        ("german", "Wie ist das Wetter", None),
        ("french", "EXPEDITION", "Délais"),
        ("french", "Comment être rembourse\u0301 ?", "Remboursements"),
        ("french", "Quel temps fait-il ?", None),
        ("spanish", "¿Cómo hago una devolucion?", "Devoluciones"),
        ("greek", "επιστροφη", "Επιστροφές"),
        ("russian", "Сколько ждать доставку?", "Доставка"),
        ("arabic", "متى يصل طلبي؟", "الشحن"),
        ("hindi", "वापसी कैसे करें", "नीति"),
        ("japanese", "返品したいです", "返品について"),
        ("japanese", "今日の天気はどうですか", None),
        ("chinese", "运费是多少？", "运费"),
        ("chinese", "鞋", "运费"),
        ("chinese", "今天天气怎么样", None),
        ("korean", "환불", "안내"),
        ("thai", "ขอคืนสินค้า", "การคืนสินค้า"),
    ],
)
def test_top_strong_match_is_the_expected_article(language, question, expected_title):
    titles = get_strong_titles([create_index(ARTICLES_BY_LANGUAGE[language])], question)
    assert titles[:1] == ([expected_title] if expected_title else [])


def test_matching_only_stop_words_returns_no_hits():
    assert (
        search_indexes([create_index(ARTICLES_BY_LANGUAGE["german"])], "Wie ist das Wetter", 5)
        == []
    )


def test_multiple_indexes_are_ranked_together():
    indexes = [
        create_index(ARTICLES_BY_LANGUAGE["english"]),
        create_index({"Boots by post": "We repair boots."}),
        create_index({}),
    ]
    assert get_strong_titles(indexes, "Can you repair my boots?")[0] == "Boots by post"
    assert get_strong_titles(indexes, "How do I dry leather boots?")[0] == "Care"


def test_one_article_cannot_fill_the_top_results():
    manual = "".join(f"## Kettle {n}\n\nThe kettle is a kettle.\n\n" for n in range(30))
    hits = search_indexes(
        [create_index({"Manual": manual, "Returns": "A kettle can come back."})], "kettle", 5
    )
    assert "Returns" in [hit.article.title for hit in hits[:3]]


@pytest.mark.parametrize("language", ARTICLES_BY_LANGUAGE)
def test_language_is_detected(language):
    assert detect_language(" ".join(ARTICLES_BY_LANGUAGE[language].values())) == language


@pytest.mark.parametrize(
    "text",
    [
        "Care\nWash in cold water.",
        "Sizes\nOrder a size up.",
        "Contact\nEmail us or call.",
        "Refund policy\nRefunds take ten days.",
    ],
)
def test_short_english_article_is_not_misdetected(text):
    assert detect_language(text) in ("english", None)


def test_list_of_names_has_no_language():
    assert detect_language("XL 42 Gore-Tex Vibram SKU-1001") is None


ENGLISH_INDEXES = [create_index(ARTICLES_BY_LANGUAGE["english"])]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.text(st.characters(exclude_categories=[])))
@example("\ud800 \u0301 AND OR NOT ^ \0")
@example(" ".join(map(str, range(100_000))))
def test_search_accepts_arbitrary_text(text):
    assert "Care" in [
        hit.article.title for hit in search_indexes(ENGLISH_INDEXES, f"radiator {text}", 5)
    ]


def test_index_is_thread_safe():
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(get_strong_titles, [ENGLISH_INDEXES] * 50, ["refund"] * 50))
            == [["Returns"]] * 50
        )


@pytest.mark.parametrize("unit", ["A sentence. ", "A paragraph.\n\n", "word ", "長"])
def test_long_section_is_split_without_losing_text(unit):
    texts = [text for _, text in split_passages(Article("", "Long", unit * 2000))]
    assert max(map(len, texts)) <= MAX_PASSAGE_LENGTH
    assert sum(text.count(unit.strip()) for text in texts) == 2000


def test_every_chunk_of_a_long_table_repeats_the_header():
    header = "| Country | Price |\n| --- | --- |\n"
    table = header + "".join(f"| Land {n} | {n} |\n" for n in range(300))
    passages = list(split_passages(Article("", "Post", f"## Abroad\n### Prices\n{table}")))
    assert len(passages) > 3 and {heading for heading, _ in passages} == {"Abroad › Prices"}
    assert all(text.startswith(header) for _, text in passages)
    assert sum(text.count("Land") for _, text in passages) == 300


@pytest.mark.parametrize(
    ("dataset_name", "baseline_top_1", "baseline_top_3"),
    [("hint3-sofmattress", 75, 91), ("xquad-de", 94, 98)],
)
def test_accuracy_is_within_a_point_of_the_baseline(dataset_name, baseline_top_1, baseline_top_3):
    if not DATASETS_DIRECTORY.exists():
        pytest.skip(f"needs the public datasets in {DATASETS_DIRECTORY}")
    dataset = json.loads((DATASETS_DIRECTORY / f"{dataset_name}.json").read_text())
    top_1, top_3, _ = measure_accuracy(dataset)
    assert top_1 >= baseline_top_1 - 1 and top_3 >= baseline_top_3 - 1


def test_index_metadata_stored_in_format_008_is_decoded():
    stored = b'{"articles":1,"passages":2,"languages":{"english":1},"filler":["the"]}'
    assert msgspec.json.decode(stored, type=IndexMetadata) == IndexMetadata(
        article_count=1,
        passage_count=2,
        language_counts={"english": 1},
        stop_words=frozenset({"the"}),
    )
