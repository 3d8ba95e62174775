"""Firefox, WebKit and Chromium, driven by Selenium.

Playwright supports only its own builds of Firefox and WebKit, and disables the back/forward cache.
"""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.webkitgtk.service import Service as WebKitService

from tests.support.dependencies import require_program
from tests.support.waiting import wait_until

QUERY_WIDGET_JS = (
    "return document.querySelector('support-chat').shadowRoot.querySelector(arguments[0])"
)


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium", "chromium-browser", "google-chrome")
    for argument in ("--headless", "--no-sandbox", "--no-proxy-server"):
        options.add_argument(argument)
    return webdriver.Chrome(options, webdriver.ChromeService(require_program("chromedriver")))


def start_firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = str(Path(require_program("firefox-esr", "firefox")).resolve())
    options.add_argument("--headless")
    options.set_preference("network.proxy.type", 0)
    return webdriver.Firefox(options, webdriver.FirefoxService(require_program("geckodriver")))


@contextmanager
def start_webkit():
    """Yield a WebKitGTK driver on its own Xvfb display, because it has no headless mode."""
    options = webdriver.WebKitGTKOptions()
    directories = Path("/usr/lib").glob("*/webkit2gtk-*")
    options.binary_location = require_program("MiniBrowser", extra_directories=directories)
    options.add_argument("--automation")
    driver_path = require_program("WebKitWebDriver")
    command = [require_program("Xvfb"), "-displayfd", "1", "-screen", "0", "1280x1024x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as xvfb:
        try:
            env = {name: os.environ[name] for name in ("PATH", "HOME")}
            env |= {"DISPLAY": f":{xvfb.stdout.readline().strip()}", "NO_AT_BRIDGE": "1"}
            with webdriver.WebKitGTK(options, WebKitService(driver_path, env=env)) as driver:
                yield driver
        finally:
            xvfb.terminate()


DRIVER_FACTORIES = frozendict(chromium=start_chromium, firefox=start_firefox, webkit=start_webkit)


class BrowserWindow:
    """A Selenium page object for the chat. Each action is retried until it succeeds."""

    def __init__(self, driver):
        self.driver, self.run_script = driver, driver.execute_script
        self.is_in_frame = False

    def wait_until(self, condition):
        """Call `condition` until it returns a truthy value, ignoring WebDriver errors."""

        def check_condition():
            with suppress(WebDriverException):
                if self.is_in_frame:
                    self._enter_frame()
                return condition()

        return wait_until(check_condition)

    def _enter_frame(self):
        """Switch to the widget's frame, which WebKit's driver loses on the host's pushState()."""
        self.driver.switch_to.default_content()
        self.driver.switch_to.frame(self.run_script(QUERY_WIDGET_JS, "iframe"))

    def _leave_frame(self):
        self.is_in_frame = False
        self.driver.switch_to.default_content()

    def open_url(self, url):
        self._leave_frame()
        self.driver.get(url)

    def switch_to_host_page(self):
        self._leave_frame()
        self.wait_until(lambda: self.run_script("return !!window.SupportChat"))

    def find_widget_element(self, tag):
        return self.wait_until(lambda: self.run_script(QUERY_WIDGET_JS, tag))

    def open_widget(self):
        self.switch_to_host_page()
        self.find_widget_element("button").click()
        self.find_widget_element("iframe")
        self.is_in_frame = True

    def find_element(self, selector, by=By.CSS_SELECTOR):
        return self.driver.find_element(by, selector)

    def click_button(self, name):
        xpath = f"//button[@aria-label='{name}' or normalize-space()='{name}']"
        self.wait_until(lambda: self.find_element(xpath, By.XPATH).click() or True)

    def ask_question(self, text):
        self.wait_until(lambda: self.find_element("#question").click() or True)
        self.find_element("#question").send_keys(text + Keys.ENTER)

    def add_photo(self, path):
        self.wait_until(lambda: self.find_element("#photos")).send_keys(str(path))
        self.wait_until(
            lambda: self.run_script("return document.querySelector('#chosen img').naturalWidth")
        )

    def get_log_text(self):
        return self.run_script("return document.querySelector('#log').innerText")

    def assert_log_contains(self, text):
        self.wait_until(lambda: text in self.get_log_text())

    def assert_finished_with(self, text):
        self.assert_log_contains(text)
        self.wait_until(lambda: self.run_script("return !document.querySelector('[data-running]')"))
