"""`python -m bench.features`: each feature's latency over HTTP, with small and large data.

The chat runs under gunicorn with SQLite and no rate limits. The fake model and the fake shops
respond immediately, and their own time is included.
"""

import random
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from flask import Flask, request

from bench.fake_messages_api import ANSWERS_DIRECTORY, FIRST_WORD
from bench.load import parse_cursor
from bench.measure import measure_median_ms
from bench.servers import NO_RATE_LIMITS, run_chatapp
from chatapp import Chat, Customer, Staff
from chatapp.server.standalone import create_base_app
from chatapp.testing import FakeClaude, Item, Request, Text, ToolCall
from tests.shop.standins.shopify import Shopify
from tests.shop.standins.woocommerce import WooCommerce
from tests.support import images
from tests.support.waiting import wait_until

# Each `(label, action)` is timed while the generator's server is running.
type Actions = Iterator[tuple[str, Callable[[], object]]]

RUN_COUNT = 7
EMAIL = "maya@example.com"
ANSWER_TEXT = (ANSWERS_DIRECTORY / "typical.md").read_text()
TOOL_CALLS_BY_QUESTION = frozendict(
    orders=("lookup_order", {}),
    products=("search_products", {"query": "socks"}),
)


def create_app() -> Flask:
    def identify_customer() -> Customer:
        return Customer(request.headers.get("X-Customer", "1"), EMAIL)

    app = create_base_app(__name__)
    chat = Chat(
        identify=identify_customer, staff=lambda: Staff("sam", "Sam"), escalate=lambda _: None
    )
    chat.init_app(app)
    return app


class PageClient:
    """A signed-in customer that sends the page's requests. It is also authorized as staff."""

    def __init__(self, http: httpx2.Client) -> None:
        self.http = http
        self.load_page()

    @property
    def conversation_id(self) -> str:
        return self.cursor.split(".")[1]

    def load_page(self) -> None:
        self.cursor = parse_cursor(self.get(""))

    def get(self, path: str) -> str:
        return self.http.get(path).raise_for_status().text

    def post(self, path: str, files: object = None, **form: object) -> str:
        headers = {"Chat-Seen": self.cursor}
        response = self.http.post(path, data=form, files=files, headers=headers).raise_for_status()
        self.cursor = [self.cursor, *re.findall(r"^id: (.+)", response.text, re.M)][-1]
        return response.text

    def ask_question(self, text: str = "Thanks!", files: object = None) -> str:
        html = self.post("ask", files, text=text, id=secrets.token_hex(8))
        assert FIRST_WORD in html, html
        return html

    def ask_via_api(self, path: str, **body: object) -> None:
        assert FIRST_WORD in self.post_to_api(path, **body).text

    def post_to_api(self, path: str, **body: object) -> httpx2.Response:
        return self.http.post(f"api/{path}", json=body).raise_for_status()

    def post_as_staff(self, path: str, **form: object) -> httpx2.Response:
        response = self.http.post(f"staff/{path}", data=form)
        assert not response.is_error, response.text
        return response


def generate_conversation_actions(is_large: bool) -> Actions:
    with _run_server() as client:
        for _ in range(500 if is_large else 1):
            client.ask_question()
        conversation_id = client.conversation_id
        api_path = f"conversations/{conversation_id}"
        answer_id = client.http.get(f"api/{api_path}").json()["messages"][-1]["id"]
        yield "Open the page", client.load_page
        yield "Open it in Arabic", lambda: client.get("?lang=ar")
        yield "Catch up, with no news", lambda: _fetch_updates(client)
        yield "Rate an answer, page", lambda: client.post(f"rate/{answer_id}-1", helpful="yes")
        rating_path = f"{api_path}/messages/{answer_id}/rating"
        yield "Rate an answer, API", lambda: client.post_to_api(rating_path, helpful=False)
        yield "Ask, page", client.ask_question
        yield "Ask, API", lambda: client.ask_via_api(f"{api_path}/messages", text="Thanks!")
        yield "Read it all, API", lambda: client.get(f"api/{api_path}")
        yield "Open it as staff", lambda: client.get(f"staff/c/{conversation_id}")
        yield "Export it as staff", lambda: client.post_as_staff("data/export", id=conversation_id)
        yield "Take over and hand back", lambda: _take_over_and_hand_back(client)
        client.post_as_staff(f"c/{conversation_id}/take-over")
        yield "A staff reply, until the customer has it", lambda: _deliver_staff_reply(client)


def generate_history_actions(is_large: bool) -> Actions:
    with _run_server() as client:
        for _ in range(500 if is_large else 1):
            client.post("new")
            client.load_page()
            client.ask_question()
        yield "List past chats", lambda: client.get("chats")
        yield "Open a past chat", lambda: client.post(f"chats/{client.conversation_id}/open")
        yield "Find a person's data as staff", lambda: client.get(f"staff/data?email={EMAIL}")
        yield "The staff's daily figures", lambda: client.get("staff/overview")


def generate_photo_actions(is_large: bool) -> Actions:
    photo = images.create_phone_photo() if is_large else images.create_image(size=(640, 480))
    data_url = images.build_data_url(photo)

    def send_via_page() -> None:
        client.ask_question("", {"photos": ("photo.jpg", photo)})

    def send_via_api() -> None:
        conversation_id = client.post_to_api("conversations").json()["id"]
        client.ask_via_api(f"conversations/{conversation_id}/messages", text="", photos=[data_url])

    def send_via_ai_sdk() -> None:
        part = {"type": "file", "mediaType": "image/jpeg", "url": data_url}
        message = {"id": "1", "role": "user", "parts": [part]}
        client.ask_via_api(
            "ai-sdk", id=secrets.token_hex(8), messages=[message], trigger="submit-message"
        )

    with _run_server() as client:
        yield "Send a photo, page", send_via_page
        yield "Send a photo, API", send_via_api
        yield "Send a photo, AI SDK", send_via_ai_sdk


def generate_help_actions(is_large: bool) -> Actions:
    rng, vocabulary = random.Random(1), sorted(set(re.findall("[a-z]+", ANSWER_TEXT)))
    with TemporaryDirectory() as directory:
        for index in range(2000 if is_large else 10):
            text = " ".join(rng.choices(vocabulary, k=300))
            Path(directory, f"{index}.md").write_text(f"# Article {index}\n\n{text}")
        with _run_server(CHAT_HELP=directory) as client:
            wait_until(lambda: client.http.get("help/0").is_success, 120)
            question = "Can I return my order for a refund?"
            yield "Ask about policy", lambda: client.ask_question(question)
            yield "Open a help article", lambda: client.get("help/0")


def generate_connector_actions(is_large: bool) -> Actions:
    for shop_class in Shopify, WooCommerce:
        with shop_class() as shop, _run_server(**shop.settings) as client:
            client.http.headers["X-Customer"] = shop.sample_customer_id
            client.load_page()
            for index in range(200 if is_large else 1):
                shop.add_order(str(1001 + index))
                shop.add_product(f"Socks {index}")
            for question in TOOL_CALLS_BY_QUESTION:
                label = f"Ask for {question}, {shop_class.__name__}"
                yield label, partial(_request_card, client, question)


ACTION_GENERATORS_BY_TITLE = frozendict(
    {
        "After 1 or 500 exchanges.": generate_conversation_actions,
        "With 1 or 500 past chats.": generate_history_actions,
        "A photo of 640 by 480, or of 12 megapixels in 8 MB.": generate_photo_actions,
        "With 10 or 2,000 articles of 300 words.": generate_help_actions,
        "With 1 or 200 orders, and as many products.": generate_connector_actions,
    }
)


@contextmanager
def _run_server(**settings: object) -> Iterator[PageClient]:
    with FakeClaude(_generate_reply) as claude:
        settings = {**settings, **NO_RATE_LIMITS, **claude.settings}
        with (
            run_chatapp(claude.url, app="bench.features:create_app()", **settings) as target,
            httpx2.Client(base_url=target.url, timeout=60) as http,
        ):
            yield PageClient(http)


def _generate_reply(model_request: Request) -> list[Item]:
    if model_request.question in TOOL_CALLS_BY_QUESTION and not model_request.results:
        return [ToolCall(*TOOL_CALLS_BY_QUESTION[model_request.question])]
    return [Text(ANSWER_TEXT[:600], size=600)]


def _fetch_updates(client: PageClient) -> None:
    client.http.get("news", headers={"Chat-Seen": client.cursor}).raise_for_status()


def _take_over_and_hand_back(client: PageClient) -> None:
    client.post_as_staff(f"c/{client.conversation_id}/take-over")
    client.post_as_staff(f"c/{client.conversation_id}/hand-back")


def _deliver_staff_reply(client: PageClient) -> None:
    text = secrets.token_hex(8)
    with client.http.stream("GET", "news", headers={"Chat-Seen": client.cursor}) as response:
        lines = response.iter_lines()
        client.cursor = next(line[4:] for line in lines if line.startswith("id: "))
        client.post_as_staff(f"c/{client.conversation_id}/reply", text=text, id=text)
        assert any(text in line for line in lines)


def _request_card(client: PageClient, question: str) -> None:
    html = client.ask_question(question)
    assert ("Socks " if question == "products" else "not shipped yet") in html, html


def main() -> None:
    print("| | A little, ms | A lot, ms |\n| --- | --: | --: |")
    for title, generate_actions in ACTION_GENERATORS_BY_TITLE.items():
        print(f"| **{title}** | | |")
        cells_by_label = defaultdict(list)
        for is_large in False, True:
            for label, action in generate_actions(is_large):
                cells_by_label[label].append(f"{measure_median_ms(action, RUN_COUNT):.0f}")
        for label, cells in cells_by_label.items():
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
