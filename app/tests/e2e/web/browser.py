"""The page in headless Chromium, which can reach nothing but loopback."""

import contextlib
import os
import re
import shutil
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE = 60_000


@contextlib.contextmanager
def opened(server, fragment="", **options):
    """A page that must raise no error, and use only routes that the API's document has."""
    program = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    assert program, "install Chromium, or set CHROMIUM to its path"
    paths = server.call("GET", "/openapi.json")["paths"]
    described = [
        f"{method.upper()} {re.sub('{.*?}', '[^/]+', it)}" for it in paths for method in paths[it]
    ]
    errors, requests = [], set()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        page = browser.new_page(**{"viewport": {"width": 1440, "height": 900}, **options})
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda it: requests.add(f"{it.method} {urlsplit(it.url).path}"))
        page.goto(server.url + fragment)
        try:
            yield page
        except BaseException:
            print("Errors:", errors, "\nThe page:\n", page.locator("body").inner_text()[-3000:])
            raise
    assert not errors, errors
    for request in requests:
        assert " /api/" not in request or re.fullmatch("|".join(described), request), request


def send(page, text):
    field = page.get_by_role("textbox", name="Message")
    field.fill(text)
    field.press("Enter")


def do(page, text, answer="Done."):
    """Sends a message, and waits for its turn to end."""
    answers = page.locator(".parts .answer", has_text=answer)
    before = answers.count()
    send(page, text)
    expect(answers).to_have_count(before + 1)
    is_in(page, "Idle")


def is_in(page, status):
    expect(page.locator(".standing")).to_have_text(status)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def show(page, view):
    page.get_by_role("link", name=view, exact=True).click()
    return page.get_by_role("complementary", name=view)


def act(page, name):
    click(page, "Session actions")
    page.get_by_role("menuitem", name=name).click()
