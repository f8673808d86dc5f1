"""A `dashr web` for one test, and plain HTTP to it."""

import http.client
import json
import os
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

BINARY = os.environ["DASHR_BIN"]
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def priced_models():
    """Flags for a preset with the models `north/heron` and `north/egret`."""
    model = {"context_window": 200_000, "vision": True, "cost": {"input": 30, "output": 150}}
    url, models = os.environ["MODEL_URL"] + "/v1", {"heron": model, "egret": model}
    endpoints = {"north": {"like": "compat", "base_url": url, "models": models}}
    preset = {
        "extends": "rlm",
        "plugins": [{"id": "providers", "config": {"endpoints": endpoints}}],
    }
    path = os.path.expanduser("~/priced.yml")
    with open(path, "w") as file:
        json.dump(preset, file)
    return ["--preset", path, "--model", "north/heron"]


def dashr(*arguments):
    return subprocess.run([BINARY, *arguments], capture_output=True, text=True, check=False)


def eventually(what, condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited too long for {what}"
        time.sleep(0.02)
    return found


class Server:
    def __init__(self, *flags, opens=False):
        quiet = [] if opens else ["--no-open"]
        self.process = subprocess.Popen(
            [BINARY, "web", *quiet, *priced_models(), *flags],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        parts = urlsplit(self.url)
        self.host, self.port = parts.netloc, parts.port
        self.token = parse_qs(parts.query)["token"][0]
        self.bearer = {"Authorization": f"Bearer {self.token}"}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def open(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, self.bearer if headers is None else headers)
        return connection.getresponse()

    def call(self, method, path, body=None, status=200):
        response = self.open(method, f"/api{path}", body)
        text = response.read()
        assert response.status == status, (method, path, response.status, text)
        return json.loads(text or "null")

    def start(self, prompt):
        return self.call("POST", "/sessions", {"prompt": prompt})["id"]

    def events(self, session, query="", **headers):
        """Each event with its id, or with None."""
        response = self.open(
            "GET", f"/api/sessions/{session}/events?{query}", None, self.bearer | headers
        )
        assert response.status == 200, response.read()

        def read():
            number = None
            for line in response:
                name, _, value = line.decode().partition(": ")
                if name == "id":
                    number = int(value)
                elif name == "data":
                    yield number, json.loads(value)
                    number = None

        return read()

    def finish(self, prompt):
        """The id of a session that has done one task."""
        session = self.start(prompt)
        assert list(self.events(session, "wait=true"))[-1][1]["status"] == "completed"
        return session
