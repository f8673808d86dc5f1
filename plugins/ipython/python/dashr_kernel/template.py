"""The template: one process that imports everything once, and forks a kernel on request."""

import gc
import json
import os
import signal
import socket
import sys
from pathlib import Path

from . import libraries, patches, sources


def main(settings: str) -> None:
    """Serves requests on stdin, which is a socket, until the launcher closes it."""
    # Collecting during the imports would only scatter the pages that kernels share.
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    _prepare(**json.loads(settings))
    from . import kernel, process

    process.set_name("dashr-template")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    requests.sendall(b"R")
    while request := process.next_request(requests):
        if os.fork() == 0:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            gc.enable()
            kernel.serve(request)
        request.close()


def main_of_worker(folder: str, *descriptors: str) -> None:
    """On a Jupyter Server's machine each kernel is a process of its own, with no template."""
    patches.import_ipykernel_without_debugpy()
    from . import worker

    sources.load_through(Path(folder, "bytecode"))
    worker.main(folder, *descriptors)


def _prepare(scratch: str, cache: str, layers: str, own: str, is_project: bool) -> None:
    sources.load_through(Path(cache, "bytecode"))
    with libraries.only_own(own):
        patches.import_ipykernel_without_debugpy()
        from . import kernel, packages, shell

        kernel.warm_up(shell.create(Path(scratch)))
    packages.arrange(own, Path(layers), is_project=is_project)
    if original := os.environ.get("DASHR_COPY_OF"):
        # This is in a copy of the workspace, and an editable install names the original.
        sys.path[:] = [_moved(folder, original) for folder in sys.path]
    # Matplotlib warns if it cannot keep its list of fonts in the home folder.
    fonts = Path(cache, "matplotlib")
    shell.hand_over(fonts if packages.can_write(fonts) else Path(scratch, "matplotlib"))


def _moved(folder: str, original: str) -> str:
    is_projects = Path(folder).is_relative_to(original) and "-packages" not in folder
    return str(Path.cwd() / Path(folder).relative_to(original)) if is_projects else folder
