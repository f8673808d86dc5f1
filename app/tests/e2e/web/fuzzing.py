"""Schemathesis makes requests from the OpenAPI document, and checks the replies against it."""

import os
import subprocess
import sys
from pathlib import Path

from server import Server

CONFIG = """
[generation]
deterministic = true
database = "none"
[parameters]
"path.id" = "{session}"
"path.name" = "tides"
# What fits the schema can still name no folder, no question or too large a number.
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "400", "404", "409", "422"]
"""
# A made-up text such as `/` or `..` would otherwise be a session's folder.
HOOKS = """
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict) and isinstance(case.body.get("cwd"), str):
        case.body["cwd"] = "./absent-" + case.body["cwd"].replace("/", "")
"""


def the_server_keeps_to_its_document():
    with Server("--unattended") as server:
        session = server.finish("CELL: tides = [{'height': 3}, {'height': 1}]")
        Path("schemathesis.toml").write_text(CONFIG.format(session=session))
        Path("hooks.py").write_text(HOOKS)
        examples = 3 * int(os.environ.get("FUZZ", "1"))
        command = [
            Path(sys.executable).with_name("schemathesis"),
            *("run", f"http://127.0.0.1:{server.port}/api/openapi.json"),
            *("--header", f"Authorization: Bearer {server.token}"),
            *("--max-examples", str(examples)),
            *("--phases", "fuzzing" if examples == 3 else "coverage,fuzzing"),
        ]
        # A stream has no end. What ends the session comes last, as the rest needs it.
        streams, endings = "/(events|notebook)$", "/(stop|fork)$"
        for chosen in (
            ["--exclude-path-regex", f"{streams}|{endings}"],
            ["--include-path-regex", endings],
        ):
            subprocess.run(
                [*command, *chosen], env=os.environ | {"SCHEMATHESIS_HOOKS": "hooks"}, check=True
            )
