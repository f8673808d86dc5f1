"""A `dashr web` of this program's own, which ends with it and then stops its sessions."""

import contextlib
import http.client
import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
import weakref
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import IO, Any
from urllib.parse import parse_qs, urlsplit

from ._results import Error, Event

# A session lasts as long as its caller, who may think for days between two questions.
_IDLE_SECONDS = 30 * 24 * 3600


class Server:
    def __init__(
        self,
        binary: str | None,
        flags: Sequence[str],
        cwd: str | os.PathLike[str] | None,
        env: Mapping[str, str],
    ) -> None:
        # A wheel installs the binary in this environment, which need not be on PATH.
        installed = shutil.which("dashr", path=sysconfig.get_path("scripts"))
        binary = binary or os.environ.get("DASHR_BIN") or installed or "dashr"
        program = shutil.which(binary)
        if program is None:
            raise Error(f"`{binary}` is no program; install DASHR, or set DASHR_BIN to its path")
        if cwd is not None and not os.path.isdir(cwd):
            raise Error(f"{os.fspath(cwd)} is no folder; pass one that exists as `cwd`")
        own = ["web", "--no-open", "--until-eof", "--host", "127.0.0.1", "--port", "0"]
        with tempfile.TemporaryFile("w+", errors="replace") as complaints:
            process = subprocess.Popen(
                [os.path.abspath(program), *own, *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=complaints,
                cwd=cwd,
                env={"DASHR_IDLE_SECONDS": str(_IDLE_SECONDS), **os.environ, **env},
                # Ctrl+C is for the caller, who then stops only the turn.
                start_new_session=True,
            )
            self.close = weakref.finalize(self, _end, process, os.getpid())
            assert process.stdout
            url = urlsplit(process.stdout.readline().decode().strip())
            if url.port is None:
                self.close()
                complaints.seek(0)
                raise Error(complaints.read().strip().removeprefix("error: "))
        self._port = url.port
        self._headers = {"Authorization": f"Bearer {parse_qs(url.query)['token'][0]}"}
        self.resumed = url.fragment.removeprefix("/") or None

    def get(self, path: str) -> Any:
        with self._open("GET", path) as response:
            return json.load(response)

    def post(self, path: str, **body: object) -> Any:
        with self._open("POST", path, json.dumps(body).encode()) as response:
            return json.loads(response.read() or "null")

    def upload(self, path: str, file: IO[bytes]) -> Any:
        with self._open("POST", path, file) as response:
            return json.load(response)

    def events(self, path: str) -> Generator[Event, None, None]:
        with self._open("GET", path) as response:
            for line in response:
                if line.startswith(b"data:"):
                    yield json.loads(line.removeprefix(b"data:"))

    @contextlib.contextmanager
    def _open(
        self, method: str, path: str, body: bytes | IO[bytes] | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, blocksize=1 << 20)
        try:
            connection.request(method, f"/api{path}", body, self._headers)
            with connection.getresponse() as response:
                if response.status >= 400:
                    raise Error(json.load(response)["message"])
                yield response
        except (ConnectionError, http.client.HTTPException) as error:
            raise Error(f"the connection to dashr was lost: {error}") from error
        finally:
            connection.close()


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    # A fork of the caller has a copy of this object, and must leave the session alone.
    if os.getpid() == owner:
        process.terminate()
        process.communicate()
