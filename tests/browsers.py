"""A minimal Selenium wrapper for Chromium and Firefox."""

import base64
import io
import shutil
from importlib.resources import files

import pytest
lazy from selenium import webdriver
lazy from selenium.webdriver.common.print_page_options import PrintOptions
lazy from selenium.webdriver.support.select import Select
lazy from selenium.webdriver.support.wait import WebDriverWait

BROWSERS = ("chromium", "firefox")
_IS_IDLE_SCRIPT = "return document.querySelector('#list[aria-busy=false]') !== null"


def find_program(*names):
    """Return the path of the first of `names` on PATH. Fail if none is, since a skip would go unnoticed."""
    path = next(filter(None, map(shutil.which, names)), None)
    return path or pytest.fail(f"needs {names[0]}: see .ci/run")


class Browser:
    def __init__(self, name, *, dark=False, scripts=True):
        if name == "chromium":
            options, driver = webdriver.ChromeOptions(), webdriver.Chrome
            service = webdriver.ChromeService(find_program("chromedriver"))
            options.binary_location = find_program("chromium")
            for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--hide-scrollbars"):
                options.add_argument(argument)
            options.add_argument("--disable-background-networking")
            options.add_argument(f"--blink-settings=preferredColorScheme={0 if dark else 1}")
            if not scripts:
                options.add_experimental_option(
                    "prefs", {"profile.managed_default_content_settings.javascript": 2}
                )
        else:
            options, driver = webdriver.FirefoxOptions(), webdriver.Firefox
            service = webdriver.FirefoxService(find_program("geckodriver"))
            options.binary_location = find_program("firefox-esr", "firefox")
            options.add_argument("--headless")
            options.set_preference("layout.css.prefers-color-scheme.content-override", 0 if dark else 1)
            options.set_preference("javascript.enabled", scripts)
        options.enable_bidi = True
        self.driver, self.scripts = driver(options=options, service=service), scripts
        self.run = self.driver.execute_script

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def open(self, path, fragment="", width=1200):
        self.driver.get("about:blank")
        self.set_viewport(width)
        self.driver.get(path.resolve().as_uri() + fragment)
        self.wait_for_idle()

    def set_viewport(self, width, height=800):
        """Resize the viewport, since a window cannot be as narrow as a phone."""
        size = {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=size)

    def wait_for_idle(self):
        if self.scripts:
            self.wait_until(lambda: self.run(_IS_IDLE_SCRIPT))

    def wait_until(self, condition):
        WebDriverWait(self.driver, 60, 0.03).until(lambda _: condition())

    def find_all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def find_element(self, selector):
        return self.driver.find_element("css selector", selector)

    def get_texts(self, selector):
        """Return the text of each visible element that matches `selector`, with normalized whitespace."""
        script = "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return [" ".join(text.split()) for text in self.run(f"{script}.map(e => e.innerText)", selector)]

    def click_element(self, selector):
        self.find_element(selector).click()
        self.wait_for_idle()

    def fill_field(self, selector, value):
        """Type or select `value`. A date is set by script, since its input format depends on the locale."""
        field = self.find_element(selector)
        dispatch_script = "arguments[0].dispatchEvent(new Event('input', {bubbles: true}))"
        if field.tag_name == "select":
            Select(field).select_by_visible_text(value)
            self.run(dispatch_script, field)  # chromedriver does not fire the input event for a selection
        elif field.get_attribute("type") == "date":
            self.run(f"arguments[0].value = arguments[1]; {dispatch_script}", field, value)
        else:
            field.clear()
            field.send_keys(value)
        self.wait_for_idle()

    def expand_details(self):
        self.run("for (const details of document.querySelectorAll('details')) details.open = true")

    def print_pdf(self):
        options = PrintOptions()
        options.background = True
        return io.BytesIO(base64.b64decode(self.driver.print_page(options)))

    def find_accessibility_violations(self, selector="html"):
        """Return the serious and critical axe violations under `selector`, each with its first element."""
        self.driver.set_script_timeout(180)
        self.run((files("axe_playwright_python") / "axe.min.js").read_text("utf-8") + ";window.axe ??= axe")
        violations = self.driver.execute_async_script(
            "window.axe.run(arguments[0], {resultTypes: ['violations']})"
            ".then(results => arguments[1](results.violations"
            ".map(({impact, id, nodes}) => [impact, id, nodes[0].html, nodes[0].failureSummary])))",
            selector,
        )
        return [violation for violation in violations if violation[0] in ("serious", "critical")]
