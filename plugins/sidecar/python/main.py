"""`main.py serve SOURCE PACKAGES`, or `main.py install SOURCE PACKAGES [PINS]`."""

import os
import sys


def main() -> None:
    mode, source, packages, *rest = sys.argv[1:]
    sys.path.insert(0, os.path.dirname(__file__))
    if mode == "install":
        from dashr_runtime.packages import main as install

        install(source, packages, *rest)
    else:
        from dashr_runtime.server import main as serve

        serve(source, packages)


main()
