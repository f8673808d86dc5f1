"""Shell commands in cells: `!cmd`, `%%bash` and `os.system`.

IPython's versions copy output through a terminal or a thread, which loses its order, and C's
`system` ignores an interrupt. These write straight to the kernel's own streams.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile

from . import guard, streams

# Linux refuses an argument of 128 KiB.
_MAX_ARGUMENT_BYTES = 100_000


class CommandError(Exception):
    """A command that is the whole of a cell has failed."""


def run(arguments: list[str]) -> int:
    """Runs a program to its end. An interrupt kills it, with whatever it has started."""
    streams.flush()
    with subprocess.Popen(arguments, process_group=0) as child:
        try:
            return child.wait()
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            raise


def run_script(interpreter: str, script: str) -> int:
    """Runs a script, whose stdin stays the kernel's empty one."""
    program = interpreter if shutil.which(interpreter) else "/bin/sh"
    source = os.fsencode(script)
    if len(source) < _MAX_ARGUMENT_BYTES:
        return run([program, "-c", script])
    guard.command(script)
    with tempfile.NamedTemporaryFile() as file:
        file.write(source)
        file.flush()
        return run([program, file.name])


def describe(status: int) -> str:
    """How a command ended."""
    return f"exit status {status}" if status >= 0 else f"killed by signal {-status}"


def system(command: str | bytes | os.PathLike[str]) -> int:
    """Runs a command in a subshell, and returns its wait status."""
    status = run_script("/bin/sh", os.fsdecode(command))
    return status << 8 if status >= 0 else -status
