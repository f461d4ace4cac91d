"""The page, in headless browsers, against a real server.

Firefox is used too where geckodriver is on the PATH. scripts/test-insights-versions sees to that.
"""

import os
import re
import shutil
import signal
from urllib.parse import parse_qs, urlparse

import log_samples
import psycopg
import pytest
from harness.pooler import pooler_binary
from harness.system import wait_until
from insights_tools import Serve, finding, pooler_for, run_insights, start_query, top, watch
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By
from selenium.webdriver.firefox.service import Service as FirefoxService

MARKUP = "<img src=x onerror=alert(1)>"

pytestmark = pytest.mark.timeout(300)  # The first test also starts the browser.


def start_firefox():
    if not shutil.which("geckodriver"):
        pytest.skip("geckodriver is not installed")
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
    for flag in "--headless", "--width=1440", "--height=1100":
        options.add_argument(flag)
    service = FirefoxService(shutil.which("geckodriver"), log_path=os.devnull)
    return webdriver.Firefox(service=service, options=options)


def start_chromium():
    if not shutil.which("chromium"):
        pytest.skip("this system has no Chromium")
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
        wait_until(lambda: text in self.text(selector), 60, f"{text!r} in {selector}")

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def view(self):
        return {name: v for name, [v] in parse_qs(urlparse(self.browser.current_url).query).items()}

    def period(self):
        return int(self.view()["from"]), int(self.view()["to"])

    def text(self, selector):
        return self.script("return document.querySelector(arguments[0]).textContent", selector)

    def errors(self):
        return self.browser.get_log("browser") if self.browser.name == "chrome" else []

    def boxes(self, selector):
        source = "return [...document.querySelectorAll(arguments[0])]"
        return self.script(source + ".map(e => e.getBoundingClientRect().toJSON())", selector)


@pytest.fixture(scope="module", params=[start_chromium, start_firefox], ids=["chromium", "firefox"])
def browser(request):
    with request.param() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = Page(browser)
    yield page
    browser.get("about:blank")
    page.errors()


@pytest.fixture
def phone(page):
    if page.browser.name != "chrome":
        pytest.skip("Firefox's window cannot be as narrow as a phone")
    screen = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    yield page
    page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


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

        page.browser.get(f"{serve.link}&from={calm - 50}&to={calm + 50}")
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
        wait_until(page.find("#zoom").is_displayed)
        page.find("#zoom").send_keys(Keys.ENTER)
        wait_until(lambda: page.script("return document.activeElement.parentNode.id") == "ranges")
        assert "from" not in page.view() and "token" not in page.view()

        # The header must not hide a control that the focus comes back to.
        page.script("document.body.style.paddingBottom = '2000px'; scrollTo(0, 9999)")
        page.script("arguments[0].focus({preventScroll: true})", page.find("#load-chart"))
        page.script("scrollBy(0, arguments[0].top - 5)", page.boxes("#stack-by")[0])
        ActionChains(page.browser).key_down(Keys.SHIFT).send_keys(Keys.TAB).perform()
        ActionChains(page.browser).key_up(Keys.SHIFT).perform()
        assert page.boxes("#stack-by")[0]["top"] >= page.boxes("header.top")[0]["bottom"]

        background_colour = "return getComputedStyle(document.body).backgroundColor"
        light = page.script(background_colour)
        page.press("t")
        assert page.script(background_colour) != light

        fetched = page.script("return performance.getEntriesByType('resource').map(e => e.name)")
        assert all(url.startswith(serve.url) for url in fetched)
        assert page.errors() == []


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


def block_three(server, application="shell"):
    server.sql("create table t as select 1 as n; create role app login; grant all on t to app")
    blocker = server.connect(application_name=application)
    blocker.execute("begin; update t set n = 2")
    victims = [start_query(server.connect(user="app"), "update t set n = 3") for _ in range(3)]
    return blocker, victims


def test_from_a_finding_to_the_blocker_and_through_filters(server, history, page):
    server.sql("create extension pg_stat_statements")
    blocker, victims = block_three(server, MARKUP)
    sleeper = start_query(server.connect(), "select pg_sleep(600)")
    with watch(server, history) as serve:
        page.browser.get(serve.link)
        page.wait_for("#findings", f"pg_terminate_backend({blocker.info.backend_pid})")
        assert page.text("#blocking-tree .culprit") == str(blocker.info.backend_pid)
        assert MARKUP in page.text("#blocking-tree") and "pg_sleep" in page.text("#top")

        page.find("#blocking-tree [data-key='user=app']").click()
        wait_until(lambda: "pg_sleep" not in page.text("#top"))
        page.find("#top .filter").click()
        page.wait_for("#statement-text", "update t set n = ?")
        page.browser.refresh()
        page.wait_for("#statement-senders", "Lock:tuple")
        assert set(page.view()) == {"user", "statement"}
        page.find("#filters .link").click()
        page.wait_for("#top", "pg_sleep")
        page.find("#compare").click()
        page.wait_for("#filters", "no samples to compare with")

        blocker.close()
        page.wait_for("#findings", "Resolved")
        page.wait_for("#blocking-note", "worst moment")
        page.find("#findings .link").click()
        assert "at" in page.view() and page.errors() == []
    for connection in sleeper, *victims:
        connection.close()


@pytest.mark.parametrize("screen", ["page", "phone"])
def test_a_statements_page_has_the_poolers_figures(server, history, page, request, screen):
    request.getfixturevalue(screen)
    with pooler_for(server, pooler_binary()) as pooler:
        with watch(server, history, poolers=[pooler]) as serve:
            serve.wait_for(lambda view: view["status"]["pooler"]["has_queries"])
            client = pooler.connect()
            client.execute("select pg_sleep(0.1), 1 / 1")
            with pytest.raises(psycopg.errors.DivisionByZero):
                client.execute("select pg_sleep(0), 1 / 0")
            for each in client, pooler.connect():
                start_query(each, "select pg_sleep(600), 1 / 1")

            page.browser.get(serve.link)
            page.wait_for("#top", "pg_sleep")
            page.find("#top .filter").click()
            page.wait_for("#statement-pooler-figures", "Errors1in 2 calls")
            page.wait_for("#statement-pooler-note", "22012 (1)")
            page.wait_for("#statement-senders", "Pooler:WaitingForServer")
            assert re.search(r"p99[\d.]+ m?s", page.text("#statement-pooler-figures"))
            charts = page.boxes("#statement-pooler-charts .chart")
            width = page.script("return document.documentElement.clientWidth")
            assert [0 < box["right"] <= width for box in charts] == [True] * 3

            # The pool goes by the pooler's name for its database, and its load by the server's.
            page.find("#pooler-tables .filter").click()
            page.wait_for("#filters", "databasepostgres")
            assert "app" in page.text("#pooler-tables") and "pg_sleep" in page.text("#top")
            assert page.errors() == []


def test_the_page_updates_or_says_that_it_is_stale(server, history, page):
    sleeper = start_query(server.connect(), "select pg_sleep(600)")
    with watch(server, history) as serve:
        page.browser.get(serve.link)
        page.wait_for("#top", "pg_sleep")
        page.script("getSelection().selectAllChildren(arguments[0])", page.find("#top code"))
        before = page.text("#footer")
        wait_until(lambda: page.text("#footer") != before)
        assert page.script("return getSelection().toString()") == "select pg_sleep(?)"

        serve.process.send_signal(signal.SIGSTOP)
        try:
            page.wait_for("#alerts", "This page is stale")
            assert page.find("#target .dot").get_attribute("aria-label") == "Stale"
        finally:
            serve.process.send_signal(signal.SIGCONT)
        wait_until(lambda: page.text("#alerts") == "")
    sleeper.close()


def test_the_dashboard_on_a_phone(server, history, phone):
    blocker, victims = block_three(server, "x" * 63)
    alike = "select pg_sleep(600), 'a start' as that_is_long_and_the_same_in_both, "
    sleepers = [start_query(server.connect(), alike + end) for end in ("now()", "version()")]
    dsn = server.dsn(user="monitor", host="a-long-name." * 9 + "example", hostaddr=server.host)
    with Serve(history, dsn) as serve:
        serve.wait_for(lambda view: finding(view, "blocking"))
        phone.browser.get(f"{serve.link}&by=sql&last=10s")
        phone.wait_for("#load-legend", "version()")
        assert phone.script("return document.documentElement.scrollWidth") == 390
        assert "that_is_long_and" not in phone.text("#load-legend")
        for selector in "td", "#load-legend code":
            assert all(box["right"] <= 390 for box in phone.boxes(selector)), selector

        phone.script("arguments[0].scrollIntoView()", phone.find("#load-chart"))

        def tap():
            finger = ActionBuilder(phone.browser, mouse=PointerInput("touch", "finger"))
            finger.pointer_action.move_to(phone.find("#load-chart"), 130, 0).click()
            finger.perform()
            return phone.find("#tooltip").text

        # A busy machine may have left the second under the finger without a sample.
        wait_until(lambda: "update t" in tap(), what="a tooltip with the statement")
    for connection in blocker, *victims, *sleepers:
        connection.close()


def test_the_churn_report_on_a_phone(log, tmp_path, phone):
    report = tmp_path / "churn.html"
    run_insights("churn", "-f", "html", "-o", report, log(log_samples.stderr(log_samples.story())))
    phone.browser.get(report.as_uri())
    assert phone.script("return document.documentElement.scrollWidth") == 390
    assert all(box["height"] < 30 and box["right"] <= 390 for box in phone.boxes("td"))
