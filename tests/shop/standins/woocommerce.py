"""WooCommerce's REST API, modelled on the source of its controllers.

As in WooCommerce, an unknown parameter such as `number` is ignored, `search` matches a substring of
an address or an item, and a product list includes drafts unless `status` excludes them. Its prices
are net, while the Store API and `price_html` add the shop's `tax_rate`.
"""

import math
from decimal import Decimal
from html import escape

from flask import abort, jsonify, request

from tests.shop.standins.server import (
    CUSTOMER_EMAIL,
    CUSTOMER_ID,
    PRIVATE_TEXT,
    StandIn,
    get_time_days_ago,
)

KEY, SECRET = "ck_standin", "cs_standin"


def build_error_response(code, status):
    return {"code": code, "message": "Sorry.", "data": {"status": status}}, status


def build_meta_data(**values):
    return [{"id": 1, "key": key, "value": value} for key, value in values.items()]


class WooCommerce(StandIn):
    customer_id_prefix = "woocommerce:"
    sample_product_path = "/product/merino-socks/"

    def __init__(self, port=0):
        super().__init__(port)
        self.variations, self.trackings, self.fulfillments = {}, {}, {}
        self.has_tracking_plugin, self.has_store_api, self.tax_rate = True, True, Decimal(0)
        self.secrets = [KEY, SECRET]
        self.settings = {
            "CHAT_WOOCOMMERCE_URL": self.url,
            "CHAT_WOOCOMMERCE_KEY": KEY,
            "CHAT_WOOCOMMERCE_SECRET": SECRET,
        }
        self.faults |= {
            "unauthorized": lambda: build_error_response("woocommerce_rest_cannot_view", 401),
            "forbidden": lambda: build_error_response("woocommerce_rest_cannot_view", 403),
            "no-route": lambda: build_error_response("rest_no_route", 404),
        }
        self.app.before_request(self._authenticate)
        for path, view in {
            "wc/v3/orders": self._list_orders,
            "wc/v3/orders/<int:id>/fulfillments": lambda id: self.fulfillments.get(id, []),
            "wc/v3/products": self._list_products,
            "wc/v3/products/<int:id>/variations": lambda id: self._paginate(self.variations[id]),
            "wc/v3/data/currencies/current": lambda: {"code": "USD", "symbol": "&#36;"},
            "wc/store/v1/products": self._list_store_products,
            "wc-shipment-tracking/v3/orders/<int:id>/shipment-trackings": self._list_trackings,
        }.items():
            self.app.add_url_rule(f"/wp-json/{path}", path, view)

    def add_order(
        self,
        number,
        email=CUSTOMER_EMAIL,
        customer_id=CUSTOMER_ID,
        age_days=1,
        items=None,
        tracking=None,
        **fields,
    ):
        order_id, metadata = len(self.orders) + 5000, {"_staff_note": PRIVATE_TEXT}
        if tracking:
            tracking_item = {
                "tracking_number": tracking["number"],
                "tracking_provider": tracking["carrier"],
            }
            self.trackings[order_id] = [tracking_item | {"tracking_link": tracking["url"]}]
            metadata["_wc_shipment_tracking_items"] = [
                tracking_item
                | {"tracking_provider": tracking["carrier"].lower(), "custom_tracking_link": ""}
            ]
        order = {
            "id": order_id,
            "number": number,
            "status": "completed" if tracking else "processing",
            "currency": "EUR",
            "total": "51.00",
            "date_created": get_time_days_ago(age_days).strftime("%Y-%m-%dT%H:%M:%S"),
            "customer_id": customer_id or 0,
            "customer_note": PRIVATE_TEXT,
            "billing": {"email": email or "", "address_1": PRIVATE_TEXT},
            "line_items": [
                {
                    "name": escape(name),
                    "quantity": quantity,
                    "meta_data": build_meta_data(note=PRIVATE_TEXT),
                }
                for name, quantity in (items or {"Merino Socks - L": 2, "Enamel Mug": 1}).items()
            ],
            "refunds": [],
            "meta_data": build_meta_data(**metadata),
        }
        self.orders.append(order | fields)
        return self.orders[-1]

    def add_product(self, name, price="10", variants=None, published=True, picture=None, **fields):
        product_id, slug = len(self.products) + 100, name.lower().replace(" ", "-")
        self.variations[product_id] = [
            {
                "id": product_id * 1000 + number,
                "status": "publish",
                "price": variant_price,
                "stock_status": "instock" if available else "outofstock",
                "attributes": [{"id": 1, "name": "Size", "option": option}],
            }
            for number, (option, (variant_price, available)) in enumerate((variants or {}).items())
        ]
        product = {
            "id": product_id,
            "name": escape(name),
            "slug": slug,
            "type": "variable" if variants else "simple",
            "status": "publish" if published else "draft",
            "catalog_visibility": "visible",
            "permalink": f"{self.url}/product/{slug}/",
            "price": min((variant_price for variant_price, _ in variants.values()), key=float)
            if variants
            else price,
            "stock_status": "instock",
            "short_description": "",
            "description": f"<p>All about {escape(name)}.</p>\n",
            "images": [{"id": 1, "src": picture or f"{self.url}/pictures/{slug}.svg"}],
            "purchase_note": PRIVATE_TEXT,
        }
        self.products.append(product | fields)
        return self.products[-1]

    def _authenticate(self):
        credentials = request.authorization
        if request.path.startswith(("/wp-json/wc/v3", "/wp-json/wc-")) and (
            not credentials or (credentials.username, credentials.password) != (KEY, SECRET)
        ):
            return self.faults["unauthorized"]()
        return None

    def _list_orders(self):
        search, customer = request.args.get("search", "").lower(), request.args.get("customer")
        if customer is not None and not customer.isdecimal():
            return build_error_response("rest_invalid_param", 400)
        matches = [
            order
            for order in self.orders
            if search in str([order["id"], order["billing"], order["line_items"]]).lower()
            and (customer is None or int(customer) == order["customer_id"])
        ]
        rows = self.orders if self.ignore_filters else matches
        return self._paginate(sorted(rows, key=lambda order: order["date_created"], reverse=True))

    def _list_products(self):
        words, slug = request.args.get("search", "").lower().split(), request.args.get("slug")
        matches = [
            product
            for product in self.products
            if all(word in (product["name"] + product["description"]).lower() for word in words)
            and slug in (None, product["slug"])
        ]
        rows = (self.products if self.ignore_filters else matches)[::-1]
        format_price = '<span class="amount"><bdi><span>&#036;</span>{:,.2f}</bdi></span>'.format
        return self._paginate(
            [row | {"price_html": format_price(self._get_gross_price(row))} for row in rows]
        )

    def _list_store_products(self):
        assert not request.authorization, "Authenticated requests may get different prices"
        if not self.has_store_api:
            return build_error_response("rest_login_required", 401)
        rows, ids = self.products, request.args.get("include")
        if request.args.get("type") == "variation":
            rows = [row for variations in self.variations.values() for row in variations]
        currency = {"currency_code": "USD", "currency_minor_unit": 2}
        return self._paginate(
            [
                {
                    "id": row["id"],
                    "prices": {"price": f"{self._get_gross_price(row) * 100:.0f}"} | currency,
                }
                for row in rows
                if row["status"] == "publish" and (not ids or str(row["id"]) in ids.split(","))
            ]
        )

    def _get_gross_price(self, row):
        return Decimal(row["price"] or 0) * (1 + self.tax_rate)

    def _list_trackings(self, id):
        return (
            self.trackings.get(id, [])
            if self.has_tracking_plugin
            else build_error_response("rest_no_route", 404)
        )

    def _paginate(self, rows):
        page, per_page = request.args.get("page", 1, int), request.args.get("per_page", 10, int)
        if not (page >= 1 and 1 <= per_page <= 100):
            abort(400)
        if (status := request.args.get("status", "any")) != "any" and not self.ignore_filters:
            rows = [row for row in rows if row["status"] == status]
        fields = request.args.get("_fields")
        response = jsonify(
            [
                {name: row[name] for name in row if not fields or name in fields.split(",")}
                for row in rows[(page - 1) * per_page : page * per_page]
            ]
        )
        response.headers["X-WP-Total"] = len(rows)
        response.headers["X-WP-TotalPages"] = math.ceil(len(rows) / per_page)
        return response
