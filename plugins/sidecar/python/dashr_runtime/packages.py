"""What a plugin depends on, and installing that in a folder of its own."""

import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

BLOCK = re.compile(r"(?m)^# /// script\s*\n((?:#(?: .*)?\n)*?)# ///\s*$")
OPENING = re.compile(r"(?im)^# */// *script *$")
FROM_AN_INDEX = re.compile(r"[A-Za-z0-9][^@/\\\n]*")
PIN = re.compile(r"[A-Za-z0-9][\w.-]*==[\w.!+-]+")
ERROR_LINES = 6


class Unusable(Exception):
    """Why the dependencies cannot be had."""


def declared(source: Path) -> list[str]:
    """The requirements in `plugin.py`'s own block (PEP 723), and those in `pyproject.toml`."""
    code = text_of(source / "plugin.py")
    block = BLOCK.search(code)
    if not block and OPENING.search(code):
        raise Unusable(
            "plugin.py's `script` block cannot be read; open it with `# /// script`, "
            "start each line with `# `, and close it with `# ///`"
        )
    lines = block[1].splitlines() if block else []
    tables = [parse("plugin.py's `script` block", "\n".join(line[2:] for line in lines))]
    if (project := source / "pyproject.toml").is_file():
        whole = parse(project.name, text_of(project))
        tables.append(whole.get("project", {}))
    requirements = []
    for table in tables:
        listed = table.get("dependencies", []) if isinstance(table, dict) else None
        if not isinstance(listed, list):
            raise Unusable('`dependencies` must be a list, such as ["rich>=14"]')
        for it in listed:
            if not isinstance(it, str) or not FROM_AN_INDEX.fullmatch(it.strip()):
                raise Unusable(f"the dependency {it!r} cannot be locked; name a published package")
            requirements.append(it.strip())
    return sorted(set(requirements))


def text_of(file: Path) -> str:
    """Text that is pasted from a web page brings spaces that neither TOML nor pip takes."""
    return file.read_text("utf-8-sig", "replace").replace("\xa0", " ")


def parse(name: str, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Unusable(f"{name} is not valid TOML: {error}") from None


def install(target: Path, arguments: list[str]) -> None:
    """With pip, which reads the person's index and proxy; else uv; else a pip made for the job."""
    pip = ["-I", "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
    arguments = ["--target", str(target), *arguments]
    if importlib.util.find_spec("pip"):
        run([sys.executable, *pip, *arguments])
    elif uv := shutil.which("uv"):
        options = ["--link-mode=copy", "--compile-bytecode", "--python", sys.executable]
        run([uv, "pip", "install", *options, *arguments])
    else:
        with tempfile.TemporaryDirectory() as folder:
            run([sys.executable, "-I", "-m", "venv", folder])
            run([f"{folder}/bin/python", *pip, *arguments])


def run(command: list[str]) -> None:
    environment = os.environ | {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0"}
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment, check=False
    )
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).splitlines()[-ERROR_LINES:]
        raise Unusable("its dependencies cannot be installed:\n" + "\n".join(said))


def main(source: str, packages: str, pins: str = "null") -> None:
    """Installs exactly `pins`, a JSON list, or else what is declared. Prints what came of it."""
    target, exact = Path(packages), json.loads(pins)
    try:
        requirements = declared(Path(source))
        for pin in exact or []:
            if not PIN.fullmatch(pin):
                raise Unusable(f"{pin!r} in the lockfile is not NAME==VERSION; lock again")
        if exact:
            install(target, ["--no-deps", *exact])
        elif requirements:
            install(target, requirements)
    except Unusable as error:
        sys.exit(str(error))
    found = importlib.metadata.distributions(path=[packages])
    installed = {
        # That of a virtual environment would go with it.
        "interpreter": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
        "declared": requirements,
        "pins": sorted(f"{re.sub(r'[-_.]+', '-', it.name).lower()}=={it.version}" for it in found),
    }
    print(json.dumps(installed))
