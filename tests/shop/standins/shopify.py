"""Shopify's Admin API. Queries are validated and executed against its published schema."""

import secrets

import graphql
from flask import request

from tests.shop.standins import shopify_records as records
from tests.shop.standins import shopify_schema, shopify_search
from tests.shop.standins.server import StandIn, get_time_days_ago

SCOPES = (
    *("read_orders", "read_customers", "read_products"),
    *("read_legal_policies", "read_online_store_pages"),
)
TOKEN, CLIENT_ID, CLIENT_SECRET = "shpat_standin", "standin-id", "shpss_standin"


def build_error_result(message, code):
    return {"errors": [{"message": message, "extensions": {"code": code}}]}


class Shopify(StandIn):
    customer_id_prefix = "gid://shopify/Customer/"
    sample_product_path = "/collections/wool/products/merino-socks"

    def __init__(self, port=0):
        self.schema, self._scopes_by_type = shopify_schema.load_schema()
        super().__init__(port)
        self.scopes, self.tokens = set(SCOPES), {TOKEN}
        self.policies, self.pages, self.searches = [], [], []
        self.throttle_count = 0  # The number of upcoming queries to throttle.
        self.settings = {"CHAT_SHOPIFY_URL": self.url, "CHAT_SHOPIFY_TOKEN": TOKEN}
        self.secrets = [TOKEN, CLIENT_SECRET]
        self.faults |= {
            "unauthorized": lambda: ({"errors": "[API] Invalid API key or access token"}, 401),
            "frozen": lambda: ({"errors": "Unavailable Shop"}, 402),
            "locked": lambda: ({"errors": "This shop is locked"}, 423),
            "throttled": lambda: build_error_result("Throttled", "THROTTLED"),
            "internal": lambda: (
                build_error_result("Internal error", "INTERNAL_SERVER_ERROR") | {"data": None}
            ),
        }
        self.app.post("/admin/oauth/access_token")(self._issue_token)
        self.app.post("/admin/api/2026-10/graphql.json")(self._execute_query)

    def seed_sample_data(self):
        super().seed_sample_data()
        self.policies.append(records.build_policy("Refund policy", "Refunds take ten days."))
        self.pages.append(records.build_page("Wool care", "Wash merino by hand."))

    def add_order(self, number, **options):
        self.orders.append(records.build_order(len(self.orders) + 5000, number, **options))
        return self.orders[-1]

    def add_product(self, name, **options):
        self.products.append(records.build_product(self.url, name, **options))
        return self.products[-1]

    def _issue_token(self):
        expected = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        if request.form.to_dict() != expected | {"grant_type": "client_credentials"}:
            return {"error": "invalid_client"}, 400
        self.tokens.add(token := f"shpat_{secrets.token_hex(8)}")
        return {"access_token": token, "scope": ",".join(self.scopes), "expires_in": 86399}

    def _execute_query(self):
        if request.headers.get("X-Shopify-Access-Token") not in self.tokens:
            return self.faults["unauthorized"]()
        if self.throttle_count:
            self.throttle_count -= 1
            return self.faults["throttled"]()
        document, errors = shopify_schema.parse_query(request.json["query"])
        if errors:
            return {"errors": [error.formatted for error in errors]}
        [operation] = document.definitions
        assert operation.operation.value == "query", "The connector must send no mutation"
        variables = request.json.get("variables") or {}
        cost = shopify_schema.compute_cost(
            operation.selection_set, self.schema.query_type, variables
        )
        if cost > 1000:
            return build_error_result(
                "Query cost exceeds the single query limit", "MAX_COST_EXCEEDED"
            )
        return graphql.execute_sync(
            self.schema,
            document,
            self._build_root_value(),
            None,
            variables,
            field_resolver=self._resolve_field,
        ).formatted

    def _resolve_field(self, source, info, **arguments):
        """Resolve a field. One that is missing from the record is an error, not null."""
        type_name = graphql.get_named_type(info.return_type).name
        scopes = self._scopes_by_type.get(type_name.removesuffix("Connection"))
        if scopes and not self.scopes.intersection(scopes):
            message = f"Access denied for {info.field_name} field. Required access: `{scopes[0]}`."
            raise graphql.GraphQLError(message, extensions={"code": "ACCESS_DENIED"})
        value = source[info.field_name]
        if type_name.endswith("Connection"):
            return self._paginate(value, **arguments)
        return value(**arguments) if callable(value) else value

    def _paginate(self, rows, first, after="0", query=None, sortKey=None, reverse=False):
        if query:
            self.searches.append(query)
            matches = [row for row in rows if shopify_search.is_match(query, row["searchable"])]
            rows = rows if self.ignore_filters else matches
        if sortKey == "CREATED_AT":
            rows = sorted(rows, key=lambda row: row["createdAt"])
        start, rows = int(after or 0), rows[::-1] if reverse else rows
        page_info = {"hasNextPage": start + first < len(rows), "endCursor": str(start + first)}
        return {"nodes": rows[start : start + first], "pageInfo": page_info}

    def _build_root_value(self):
        cutoff = "" if "read_all_orders" in self.scopes else get_time_days_ago(60).isoformat()
        orders = [order for order in self.orders if order["createdAt"] > cutoff]
        return {
            "shop": {
                "ianaTimezone": "America/New_York",
                "currencyCode": "USD",
                "primaryDomain": {"url": "https://shop.example"},
                "shopPolicies": self.policies,
            },
            "currentAppInstallation": {
                "accessScopes": [{"handle": scope} for scope in self.scopes]
            },
            "orders": orders,
            "order": lambda id: next((order for order in orders if order["id"] == id), None),
            "customers": [order["customer"] for order in orders if order["customer"]],
            "products": self.products,
            "pages": self.pages,
        }
