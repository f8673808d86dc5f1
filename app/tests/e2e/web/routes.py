"""The API, as a program uses it."""

import json
import os
from pathlib import Path

from server import Server, dashr, eventually


def until(events, kind):
    """The events up to the first of a type."""
    seen = []
    for number, event in events:
        assert number == event.get("seq"), "only what is logged has an id"
        seen.append(event)
        if event["type"] == kind:
            return seen
    raise AssertionError(f"the stream ended before {kind}")


def events_are_the_log_across_launches_and_reconnections():
    with Server() as server:
        session = server.call("POST", "/sessions")["id"]
        route, events = f"/sessions/{session}", server.events(session)
        server.call("POST", f"{route}/messages", {"text": "HANG: Half a word"})
        seen = until(events, "turn/start")
        while "Half" not in str(seen[-1].get("data", {}).get("text")):
            seen += until(events, "live/reply")
        server.call("POST", f"{route}/stop", status=204)
        assert server.call("GET", route)["status"] == "ended"
        seen += until(events, "turn/end")

        # More events than the server keeps for a watcher that is not reading.
        flood = "CELL: for _ in range(700): await read('tide.txt')"
        Path("tide.txt").write_text("high water\n" * 600)
        assert dashr("send", session, flood).returncode == 0
        assert dashr("wait", session).stdout == "Done.\n"
        seen += until(events, "turn/end")
        log = Path(os.environ["DASHR_HOME"], "sessions", session, "session.jsonl").read_text()
        logged = [{"session": session, **json.loads(line)} for line in log.splitlines()[1:]]
        seen = [event for event in seen if "seq" in event]
        assert len(seen) > 700 and seen == logged[: len(seen)]

        again = until(
            server.events(session, "from=1&wait=true", **{"Last-Event-ID": "705"}), "result"
        )
        assert [it for it in again if "seq" in it][: len(logged) - 706] == logged[706:]
        assert again[-1] == json.loads(dashr("wait", "--json", session).stdout)


def a_program_answers_questions_and_sends_files():
    with Server() as server:
        session = server.start("CELL: await bash('touch ../allowed', escalate='It is outside.')")
        route = f"/sessions/{session}"
        [question] = eventually("the question", lambda: server.call("GET", f"{route}/questions"))
        assert server.call("GET", "/sessions")[0]["status"] == "waiting"
        server.call("DELETE", route, status=409)
        answer = f"{route}/questions/{question['id']}"
        server.call("POST", answer, {"answer": "Perhaps"}, status=400)
        server.call("POST", answer, {"answer": "Allow"}, status=204)
        server.call("POST", answer, {"answer": "Allow"}, status=404)
        until(server.events(session), "turn/end")
        assert Path("../allowed").exists()

        for name in ("..", "../tide.csv", "a/b", "%0A", "x" * 201):
            server.call("POST", f"{route}/files?name={name}", b"x", status=400)
        kept = [server.call("POST", f"{route}/files?name=tide.csv", it) for it in (b"low", b"high")]
        assert [it["name"] for it in kept] == ["tide.csv", "2-tide.csv"]
        code = f"/py print([open(it).read() for it in {[it['path'] for it in kept]}])"
        assert "['low', 'high']" in server.call("POST", f"{route}/commands", {"text": code})["text"]
        server.call("POST", f"{route}/commands", {"text": "/absent"}, status=404)
        server.call(
            "POST", f"{route}/messages", {"text": "See", "images": ["../x.png"]}, status=400
        )
        announced = server.bearer | {"Content-Length": str((8 << 20) + 1)}
        assert server.open("POST", f"/api{route}/messages", b"", announced).status == 413
