"""The page, in headless Chromium, against a real server under pgbench."""

import os
import shutil
from urllib.parse import parse_qs, urlparse

import pytest
from harness.system import wait_until
from insights_tools import Serve, top
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

MARKUP = "<img src=x onerror=alert(1)>"


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync disable-dev-shm-usage window-size=1440,1100"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def script(self, source, *arguments):
        return self.browser.execute_script(source, *arguments)

    def wait_for(self, selector, text):
        source = "return document.querySelector(arguments[0]).textContent"
        wait_until(lambda: text in self.script(source, selector), 60, f"{text!r} in {selector}")

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def view(self):
        return {name: v for name, [v] in parse_qs(urlparse(self.browser.current_url).query).items()}

    def period(self):
        return int(self.view()["from"]), int(self.view()["to"])


@pytest.fixture(scope="module")
def page():
    with start_browser() as browser:
        yield Page(browser)


def test_exploring_the_load(server, history, background, page):
    server.run("pgbench", "--initialize", "--quiet", "postgres")
    with Serve(history, server.dsn(user="monitor"), "--cpus", 2) as serve:
        load = background("pgbench", "-c8", "-T100", server.dsn())
        serve.wait_for(lambda view: "Lock:transactionid" in top(view, "wait"))
        load.kill()
        calm = serve.wait_for_samples(2)["now"]
        background("psql", "-c", f'select pg_sleep(600) as "{MARKUP}"', server.dsn())
        serve.wait_for(lambda view: "Timeout:PgSleep" in top(view, "wait"))
        serve.wait_for_samples(3)

        page.browser.get(f"{serve.url}?from={calm - 50}&to={calm + 50}")
        page.wait_for("#top", "UPDATE pgbench_")
        page.wait_for("#top", MARKUP)
        page.wait_for("#load-legend", "2 CPUs")
        page.wait_for("#churn-charts", "failed attempts cannot be counted")
        assert page.script("return document.querySelectorAll('main img').length") == 0

        # Drag over the right part of the chart, where pgbench had stopped.
        chart = page.find("#load-chart")
        drag = ActionChains(page.browser).move_to_element_with_offset(chart, 30, 0)
        drag.click_and_hold().move_by_offset(200, 0).release().perform()
        start, end = page.period()
        assert calm <= start <= calm + 2 and 10 < end - start < 50
        wait_until(lambda: "pgbench" not in page.find("#top").text)
        page.wait_for("#top", "pg_sleep(?)")
        page.browser.back()
        page.wait_for("#top", "UPDATE pgbench_")

        page.find("#stack-by [data-key=application]").send_keys(Keys.ENTER)
        page.wait_for("#load-legend", "psql")
        page.browser.refresh()
        page.wait_for("#load-legend", "psql")
        assert page.view()["by"] == "application"

        chart = page.find("#load-chart")
        chart.send_keys(Keys.HOME, Keys.SHIFT, *[Keys.RIGHT] * 19, Keys.NULL, Keys.ENTER)
        assert page.period() == (calm - 50, calm - 30)
        page.press(Keys.ESCAPE)
        assert "from" not in page.view()

        background_colour = "return getComputedStyle(document.body).backgroundColor"
        light = page.script(background_colour)
        page.press("t")
        assert page.script(background_colour) != light

        fetched = page.script("return performance.getEntriesByType('resource').map(e => e.name)")
        assert all(url.startswith(serve.url) for url in fetched)
        assert page.browser.get_log("browser") == []
        page.browser.get("about:blank")


def test_empty_and_error_states(server, history, page):
    with Serve(history, server.dsn(user="monitor"), token="open-sesame") as serve:
        url = serve.url.replace("//", "//anyone:open-sesame@")
        page.browser.get(f"{url}?from=1000&to=2000")
        page.wait_for("#load-chart", "Nothing was sampled in this period")
        page.press(Keys.ESCAPE)
        page.wait_for("#load-chart", "No session was active")
        page.wait_for("#pooler", "Start with --pooler")
        server.stop()
        page.wait_for("#alerts", "The database cannot be sampled")
        page.wait_for("#load-legend", "Not sampled")
    page.wait_for("#alerts", "cistern-insights does not answer")
    page.browser.get("about:blank")
    page.browser.get_log("browser")
