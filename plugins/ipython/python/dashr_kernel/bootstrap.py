"""The one cell that a Jupyter Server's kernel runs. The launcher appends a call of `install`."""

import importlib
import os
import shutil
import sys
import tempfile


def install(files: dict[str, str], comm_id: str, lease_seconds: float) -> None:
    """Unpacks this package in a private folder, and starts the relay."""
    folder = tempfile.mkdtemp(prefix="dashr-")
    sys.path.insert(0, folder)
    try:
        os.mkdir(os.path.join(folder, "dashr_kernel"))
        for name, source in files.items():
            with open(os.path.join(folder, "dashr_kernel", name), "w", encoding="utf-8") as file:
                file.write(source)
        importlib.import_module("dashr_kernel.relay").Relay(folder, comm_id, lease_seconds)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    finally:
        sys.path.remove(folder)
