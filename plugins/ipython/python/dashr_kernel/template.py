"""The template: one process that imports everything once, and forks a kernel on request."""

import gc
import os
import signal
import socket
import sys
from pathlib import Path


def main(scratch: str, layer: str) -> None:
    """Serves requests on stdin, which is a socket, until the launcher closes it."""
    # Collecting during the imports would only scatter the pages that kernels share.
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    _import_ipykernel_without_debugpy()
    from . import kernel, packages, process, shell

    the_shell = shell.create(Path(scratch))
    kernel.warm_up(the_shell)
    packages.add_layer(Path(layer), Path(scratch))
    shell.settle(the_shell)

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
    _import_ipykernel_without_debugpy()
    from . import worker

    worker.main(folder, *descriptors)


def _import_ipykernel_without_debugpy() -> None:
    """The debugger is never used, and would double the time to start."""
    sys.modules["debugpy"] = sys.modules["debugpy.server"] = None  # type: ignore[assignment]
    try:
        import ipykernel.debugger  # noqa: F401
    finally:
        del sys.modules["debugpy"], sys.modules["debugpy.server"]
