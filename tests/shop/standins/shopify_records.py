"""Builders for Shopify's objects. A camelCase keyword argument overrides that field."""

from tests.shop.standins.server import CUSTOMER_EMAIL, CUSTOMER_ID, PRIVATE_TEXT, get_time_days_ago


def build_money(amount):
    return {
        "presentmentMoney": {"amount": amount, "currencyCode": "EUR"},
        "shopMoney": {"amount": "999.0", "currencyCode": "USD"},
    }


def build_fulfillment(carrier=None, number=None, url=None, **fields):
    return {
        "status": "SUCCESS",
        "displayStatus": "IN_TRANSIT",
        "estimatedDeliveryAt": get_time_days_ago(-2).isoformat(),
        "trackingInfo": [{"company": carrier, "number": number, "url": url}] if number else [],
    } | fields


def build_order(
    order_id,
    number,
    email=CUSTOMER_EMAIL,
    customer_id=CUSTOMER_ID,
    age_days=1,
    items=None,
    tracking=None,
    **fields,
):
    return {
        "searchable": {"email": email, "customer_id": str(customer_id), "name": f"#{number}"},
        "id": f"gid://shopify/Order/{order_id}",
        "name": f"#{number}",
        "confirmationNumber": f"XPAV{number}CT",
        "email": email,
        "customer": {"id": f"gid://shopify/Customer/{customer_id}"} if customer_id else None,
        "createdAt": get_time_days_ago(age_days).isoformat(),
        "cancelledAt": None,
        "sourceName": "web",
        "requiresShipping": True,
        "displayFinancialStatus": "PAID",
        "displayFulfillmentStatus": "FULFILLED" if tracking else "UNFULFILLED",
        "fulfillments": [build_fulfillment(**tracking)] if tracking else [],
        "totalPriceSet": build_money("51.0"),
        "totalRefundedSet": build_money("0.0"),
        "lineItems": [
            {"name": name, "quantity": quantity, "currentQuantity": quantity}
            for name, quantity in (items or {"Merino Socks - L": 2, "Enamel Mug": 1}).items()
        ],
        "note": PRIVATE_TEXT,
        "tags": [PRIVATE_TEXT],
        "shippingAddress": {"address1": PRIVATE_TEXT},
    } | fields


def build_product(
    shop_url, name, price="10.00", variants=None, published=True, picture=None, **fields
):
    handle = name.lower().replace(" ", "-")
    image = {"url": picture or f"{shop_url}/pictures/{handle}.svg"}
    return {
        "searchable": {
            None: name,
            "handle": handle,
            "status": "active" if published else "draft",
            "published_status": "published" if published else "",
        },
        "id": f"gid://shopify/Product/{handle}",
        "title": name,
        "handle": handle,
        "status": "ACTIVE" if published else "DRAFT",
        "onlineStoreUrl": f"{shop_url}/products/{handle}" if published else None,
        "description": f"All about {name}.",
        "hasOnlyDefaultVariant": not variants,
        "featuredMedia": {"__typename": "MediaImage", "preview": {"image": image}},
        "variants": [
            {"title": title, "price": variant_price, "availableForSale": available}
            for title, (variant_price, available) in (
                variants or {"Default Title": (price, True)}
            ).items()
        ],
    } | fields


def build_policy(title, text):
    url = f"https://shop.example/policies/{title.lower().replace(' ', '-')}"
    return {
        "id": "gid://shopify/ShopPolicy/1",
        "title": title,
        "url": url,
        "body": f"<p>{text}</p>",
    }


def build_page(title, text, published=True, **fields):
    return {
        "searchable": {"published_status": "published" if published else ""},
        "id": "gid://shopify/Page/1",
        "title": title,
        "handle": title.lower().replace(" ", "-"),
        "body": f"<p>{text}</p>",
        "isPublished": published,
        "publishedAt": get_time_days_ago(9).isoformat() if published else None,
        "metafield": None,
    } | fields
