"""The demo shop's products."""

from decimal import Decimal

from chatapp.demo.messages import translate
from chatapp.shop.products import Product, Variant

# Each product's price, and whether each of its sizes is in stock.
INVENTORY = frozendict(
    {
        "tent": (Decimal("249.00"), {}),
        "boots": (Decimal("139.00"), {"40": True, "42": True, "44": False}),
        "pack": (Decimal("79.00"), {"S/M": True, "L/XL": True}),
    }
)


def get_products(language: str) -> dict[str, Product]:
    """Return the products in `language`, keyed by URL slug."""
    return {
        slug: Product(
            name=translate(language, slug),
            url=f"/products/{slug}",
            picture=f"/static/{slug}.svg",
            description=translate(language, f"about_{slug}"),
            price=price,
            currency="USD",
            in_stock=True,
            variants=tuple(Variant(name=size, price=price, in_stock=sizes[size]) for size in sizes),
        )
        for slug, (price, sizes) in INVENTORY.items()
    }
