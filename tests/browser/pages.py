"""Playwright page objects for the standalone chat page and the widget."""

import secrets
import time

import jwt
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.waiting import wait_until

IDENTITY_SECRET = "a secret that only these tests use"
LIGHT_BACKGROUND, DARK_BACKGROUND = "rgb(255, 255, 255)", "rgb(23, 25, 28)"
PHONE_OPTIONS = frozendict(viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True)


class ChatPage:
    """The chat in `root`, which is `page` or a frame in it."""

    def __init__(self, page, root=None):
        self.page, self.root = page, root or page
        self.textbox = self.root.get_by_role("textbox", name="Your question")
        self.questions = self.root.get_by_role("article", name="You", exact=True)
        self.answers = self.root.get_by_role("article", name="Assistant")
        self.answer = self.answers.last
        self.log = self.root.locator("#log")
        self.notice = self.root.locator("#notice")
        self.reconnecting_notice = self.root.get_by_text("Reconnecting…")

    def get_button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def get_cursor(self):
        return self.root.locator("#chat").get_attribute("data-seen")

    def get_conversation_id(self):
        return self.get_cursor().split(".")[1]

    def fill_question(self, text):
        self.textbox.fill(text)

    def submit_question(self, text):
        self.fill_question(text)
        self.textbox.press("Enter")

    def ask_question(self, text="Hello?"):
        """Submit `text`, and wait until it appears in the log."""
        question_count = self.questions.count()
        self.submit_question(text)
        expect(self.questions).to_have_count(question_count + 1)

    def set_hidden(self, hidden):
        """Simulate a visibility change, which a headless browser never has."""
        self.log.evaluate(
            """(_, value) => {
              Object.defineProperty(document, "hidden", { value, configurable: true });
              document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    def assert_answer_contains(self, text):
        expect(self.answer).to_contain_text(text)

    def assert_finished_with(self, text):
        """Assert that the last answer contains `text` and is no longer running."""
        self.assert_answer_contains(text)
        expect(self.answer).to_have_attribute("aria-busy", "false")

    def assert_answer_equals(self, text):
        expect(self.answer).to_have_attribute("aria-busy", "false")
        expect(self.answer.locator(".prose")).to_have_text(text)

    def assert_empty(self):
        expect(self.root.get_by_text("Hi! ")).to_be_visible()
        expect(self.questions).to_have_count(0)

    def assert_same_after_reload(self):
        """Reload the page, and assert that the HTML of every message is unchanged."""
        get_html_js = "messages => messages.map((message) => message.outerHTML)"
        messages = self.root.locator(".message")
        expected_html = messages.evaluate_all(get_html_js)
        self.page.reload()
        expect(messages).to_have_count(len(expected_html))
        assert messages.evaluate_all(get_html_js) == expected_html


class ChatWidget(ChatPage):
    """The widget on the host page `page`."""

    def __init__(self, page):
        self.launcher = page.get_by_role("button", name="Open support chat")
        self.frame = page.locator("iframe")
        super().__init__(page, self.frame.content_frame)

    def open(self):
        self.launcher.click()
        expect(self.textbox).to_be_visible()
        return self

    def close(self):
        self.get_button("Close support chat").click()
        expect(self.frame).to_be_hidden()

    def fill_question(self, text):
        # A cross-site frame gets key events only once the host page has registered its focus.
        self.textbox.focus()
        expect(self.frame).to_be_focused()
        super().fill_question(text)

    def save_draft(self, text):
        """Type `text`, and wait until it is stored: a navigation could drop the postMessage."""
        self.fill_question(text)
        wait_until(lambda: text in self.read_storage("sessionStorage"))

    def call_api(self, method, *arguments):
        """Call `SupportChat[method](...arguments)` on the host page."""
        self.page.evaluate(f"(args) => SupportChat.{method}(...args)", list(arguments))

    def read_storage(self, area):
        """Return all values in the host page's `area`, such as "localStorage", as one string."""
        return self.page.evaluate(f"Object.values({area}).join()")

    def assert_unread_badge(self, *, visible=True):
        expect(self.launcher).to_have_accessible_description("New answer" if visible else "")


def open_isolated_tab(profile, url):
    """Open `url` in a tab without BroadcastChannel, which behaves like another device."""
    page = profile.context.new_page()
    page.add_init_script("delete window.BroadcastChannel")
    page.goto(url)
    return ChatPage(page)


def create_identity_token(secret=IDENTITY_SECRET):
    """Return a JWT for a new customer, which expires in ten minutes."""
    claims = {"sub": secrets.token_hex(8), "email": "ann@example.com", "exp": time.time() + 600}
    return jwt.encode(claims, jwt.Key.from_secret(secret))


def find_axe_violations(page):
    """Return a (rule id, HTML) pair for each accessibility violation in `page`."""
    violations = Axe().run(page).response["violations"]
    return [(rule["id"], node["html"]) for rule in violations for node in rule["nodes"]]
