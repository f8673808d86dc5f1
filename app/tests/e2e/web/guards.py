"""Who gets in."""

import errno
import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

from server import Server, dashr, eventually


def visit(server, url, **headers):
    parts = urlsplit(url)
    assert parts.port == server.port
    return server.open(
        "GET", f"{parts.path}?{parts.query}", None, {"Host": parts.netloc, **headers}
    )


def only_the_token_or_the_pages_own_cookie_gets_in():
    with Server() as server:
        set_cookie = visit(server, server.url).headers["Set-Cookie"]
        assert "HttpOnly" in set_cookie and server.token not in set_cookie
        page = {"Host": server.host, "Cookie": f"other=1; {set_cookie.partition(';')[0]}"}
        name, port = server.host.split(":")[0], server.port
        cases = [
            ("the token, by address", server.bearer, 200),
            ("the cookie", page, 200),
            ("the page's own request", page | {"Origin": f"http://{server.host}"}, 200),
            ("nothing", {}, 401),
            ("a part of the token", {"Authorization": f"Bearer {server.token[:-1]}"}, 401),
            (
                "the cookie, by a name that anybody can use",
                page | {"Host": f"localhost:{port}"},
                401,
            ),
            ("a page on another port", page | {"Origin": f"http://{name}:{port + 1}"}, 403),
            ("a sandboxed frame", page | {"Origin": "null"}, 403),
            ("a picture on another port", page | {"Sec-Fetch-Site": "same-site"}, 403),
            ("another port as the host", server.bearer | {"Host": f"{name}:{port + 1}"}, 403),
            ("another name", server.bearer | {"Host": f"other.localhost:{port}"}, 403),
        ]
        for case, headers, status in cases:
            response = server.open("GET", "/api/sessions", None, headers)
            assert response.status == status, case
            assert "default-src 'none'" in response.headers["Content-Security-Policy"], case
            assert name not in f"{response.headers}{response.read()}", case
        assert server.open("GET", f"/api/sessions?token={server.token}", None, {}).status == 401

        # A browser would try this address first.
        try:
            socket.create_server(("::1", port), family=socket.AF_INET6).close()
        except OSError as error:
            assert error.errno in (errno.EADDRINUSE, errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
        else:
            raise AssertionError("another process can take the page's IPv6 address")


def a_browser_is_invited_once_and_no_argument_gives_the_page_away():
    browser, opened = Path("browser").absolute(), Path("opened")
    browser.write_text('#!/bin/sh\n(echo "$1"; env) > seen && mv seen opened\n')
    browser.chmod(0o755)
    os.environ["BROWSER"] = str(browser)
    with Server(opens=True) as server:
        eventually("the browser", opened.exists)
        seen = opened.read_text()
        assert server.token not in seen and server.host not in seen
        first = seen.splitlines()[0]
        second = visit(server, first).headers["Location"]
        assert urlsplit(second).netloc == server.host and server.token not in second
        cookie = visit(server, second).headers["Set-Cookie"].partition(";")[0]
        assert visit(server, f"http://{server.host}/", Cookie=cookie).status == 200
        assert [visit(server, url).status for url in (first, second)] == [401, 401]


def it_says_what_is_unsafe_or_wrong_about_its_flags():
    with Server("--host", "0.0.0.0") as server:
        assert "plain HTTP" in server.process.stderr.readline()
        taken = dashr("web", "--no-open", "--port", str(server.port))
        assert taken.returncode == 2 and "another --port" in taken.stderr
    wrong = dashr("web", "--no-open", "--preset", "absent")
    assert (wrong.returncode, wrong.stdout) == (2, "") and "absent" in wrong.stderr
