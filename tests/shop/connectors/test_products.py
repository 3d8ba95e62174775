"""`search_products` on both platforms."""

import json

import pytest

from tests.shop.standins.server import PRIVATE_TEXT


@pytest.fixture
def search_products(call_tool):
    def search_products(customer, query, **request_body):
        return call_tool(customer, "search_products", {"query": query}, **request_body)[0]

    return search_products


def test_search_returns_variants_with_price_and_stock(shop, create_harness, search_products):
    shop.seed_sample_data()
    guest = create_harness(**shop.settings).create_customer()
    [socks] = search_products(guest, "Sock")["products"]
    assert (socks["name"], socks["price"], socks["currency"]) == ("Merino Socks", "18.50", "USD")
    assert [
        (variant["name"], variant["price"], variant["in_stock"]) for variant in socks["variants"]
    ] == [
        ("S", "18.50", True),
        ("M", "18.50", False),
        ("L", "19.50", True),
    ]
    page = guest.get_page()
    assert f'href="{socks["url"]}"' in page and f'src="{socks["picture"]}"' in page
    assert "From $18.50" in page and "Sold out" in page and PRIVATE_TEXT not in json.dumps(socks)


def test_draft_product_is_never_returned(shop, create_harness, search_products):
    shop.seed_sample_data()
    guest = create_harness(**shop.settings).create_customer()
    assert search_products(guest, 'secret" OR status:draft OR (\\')["products"] == []
    assert "No product matched" in guest.get_page()
    shop.ignore_filters = True
    names = {product["name"] for product in search_products(guest, "secret")["products"]}
    assert names == {"Merino Socks", "Enamel Mug"}


def test_products_and_variants_are_truncated_and_flagged(shop, create_harness, search_products):
    sizes = {f"Forest green / Extra long / {index}": ("10.00", True) for index in range(120)}
    for number in range(6):
        shop.add_product(f"Shirt {number}", variants=sizes)
    result = search_products(create_harness(**shop.settings).create_customer(), "shirt")
    assert result["more"] and len(result["products"]) == 5
    assert all(product["more_variants"] for product in result["products"])


def test_query_this_fails_without_page(shop, create_harness, search_products):
    shop.seed_sample_data()
    guest = create_harness(**shop.settings).create_customer()
    assert "which product" in search_products(guest, "this")


def test_query_this_returns_product_of_current_page(shop, create_harness, search_products):
    shop.seed_sample_data()
    guest = create_harness(**shop.settings).create_customer()

    def search_on_page(path):
        return search_products(
            guest, "this", page={"url": f"https://shop.example{path}", "title": "Mug"}
        )

    socks_path = shop.sample_product_path
    for ignore_filters in False, True:
        shop.ignore_filters = ignore_filters
        products = search_on_page(f"{socks_path}?v=1")["products"]
        assert [product["name"] for product in products] == ["Merino Socks"]
        for path in (
            "/",
            "/cart",
            socks_path.replace("merino", "secret"),
            '/products/"OR"x',
        ):
            assert "which product" in search_on_page(path)


def test_picture_requires_allowed_origin(shop, create_harness, search_products, caplog):
    shop.add_product("Mug", picture="https://cdn.example/mug.png")
    guest = create_harness(**shop.settings).create_customer()
    assert search_products(guest, "mug")["products"][0]["picture"] is None
    assert "'https://cdn.example' to CHAT_PICTURE_ORIGINS" in caplog.text
    harness = create_harness(**shop.settings, CHAT_PICTURE_ORIGINS="https://cdn.example")
    guest = harness.create_customer()
    assert search_products(guest, "mug")["products"][0]["picture"] == "https://cdn.example/mug.png"
    policy = guest.http.get("/chat/").headers["Content-Security-Policy"]
    image_sources = set(policy.partition("img-src")[2].partition(";")[0].split())
    assert {shop.url, "https://cdn.example"} <= image_sources
    assert image_sources.isdisjoint({"*", "https:"})
