"""Keeps a wide `gather` from swelling the launcher: past a limit, calls wait here in order."""

from collections import deque
from collections.abc import Callable

_MAX_CALLS = 1024
_MAX_BYTES = 16 << 20


class Gate:
    """Sends calls, by number, as there is room. One call always fits, however large."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._order: deque[int] = deque()
        self._waiting: dict[int, bytes] = {}
        self._in_flight: dict[int, int] = {}
        self._bytes = 0

    def submit(self, number: int, request: bytes) -> None:
        """Sends a call now, or after those before it."""
        self._order.append(number)
        self._waiting[number] = request
        self._admit()

    def withdraw(self, number: int) -> bool:
        """Forgets a call that is still waiting, and says whether it was."""
        return self._waiting.pop(number, None) is not None

    def finish(self, number: int) -> None:
        """Makes room, as a call has been answered."""
        self._bytes -= self._in_flight.pop(number, 0)
        self._admit()

    def _admit(self) -> None:
        while self._order and len(self._in_flight) < _MAX_CALLS:
            if request := self._waiting.get(number := self._order[0]):
                if self._in_flight and self._bytes + len(request) > _MAX_BYTES:
                    return
                del self._waiting[number]
                self._in_flight[number] = len(request)
                self._bytes += len(request)
                self._send(request)
            self._order.popleft()
