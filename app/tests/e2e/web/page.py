"""Each view of the page, as a person uses it."""

import base64
import json
import os
import select
import socket
from pathlib import Path

from browser import act, click, do, is_in, opened, send, show
from playwright.sync_api import expect

from server import PNG, Server, dashr

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def the_notebook_shows_all_as_text_and_fetches_nothing():
    with Server() as server, opened(server) as page, socket.create_server(("127.0.0.1", 0)) as trap:
        bait = f"http://127.0.0.1:{trap.getsockname()[1]}"
        html = (
            f"<p style='height:300px'>Framed</p><img hidden src='{bait}/picture'>"
            f"<LINK rel=preconnect href='{bait}'><iframe hidden src='{bait}/frame'></iframe>"
            f"<meta http-equiv=refresh content='0;url={bait}/away'>"
            "<script>parent.document.title = document.body.textContent = 'ran'</script>"
        )
        Path(f"{MARKUP[:28]}.txt").write_text("low\n")
        do(
            page,
            f"""CELL: from IPython.display import HTML, Image, display
import base64
await edit({f"{MARKUP[:28]}.txt"!r}, 'low', {MARKUP!r})
open('made.txt', 'w').write('by a cell')
print({MARKUP!r})
display(HTML({html!r}), Image(base64.b64decode({PNG!r})))
raise KeyError({MARKUP!r})""",
        )
        run = page.locator(".run.failed")
        expect(run.locator(".calls .added")).to_have_text(f"+{MARKUP}")
        expect(run.locator(".output > pre").first).to_contain_text(MARKUP)
        expect(run.locator(".raised summary")).to_contain_text(f"KeyError '{MARKUP}'")
        expect(run.locator(".output > img")).to_have_js_property("naturalWidth", 1)
        expect(page.locator(".changed .added")).to_have_text("+by a cell")
        expect(page.frame_locator(".run iframe").locator("body")).to_have_text(
            "Framed", use_inner_text=True
        )
        expect(run.locator("iframe")).to_have_css("height", "328px")

        do(
            page,
            f"SAY: **Strong** {MARKUP} ![picture]({bait}/a) [link](javascript:alert(1))",
            "Strong",
        )
        answer = page.locator(".parts .answer").last
        expect(answer.locator("strong")).to_have_text("Strong")
        expect(answer).to_contain_text(MARKUP)
        expect(answer.get_by_role("link")).to_have_text(["picture"])
        expect(page.locator("b, img[src=x]")).to_have_count(0)
        assert page.title() != "ran" and not select.select([trap], [], [], 0)[0]

        live = page.locator(".part").first.inner_html(), answer.locator("p").inner_text()
        exported = dashr("session", "export", page.url.split("/")[-1], "--format", "html").stdout
        assert server.open("GET", "/page/notebook.css").read().decode() in exported
        page.set_content(exported)
        assert page.locator(".request").first.evaluate("it => it.outerHTML") == live[0]
        assert page.locator(".answer p").last.inner_text() == live[1]


def a_person_steers_answers_and_runs_cells_by_keyboard():
    with Server() as server, opened(server) as page:
        keys = page.keyboard
        expect(page.get_by_role("textbox", name="Message")).to_be_focused()
        keys.type("HANG: A **first** half\n")
        expect(page.locator(".draft strong")).to_have_text("first")
        keys.type("Mind the tide\n")
        expect(page.locator(".unread")).to_contain_text("Mind the tide")
        click(page, "Take back")
        expect(page.get_by_role("textbox", name="Message")).to_have_value("Mind the tide")
        page.get_by_role("textbox", name="Message").press("Escape")
        expect(page.locator(".remark")).to_have_text("Interrupted.")

        send(
            page,
            "CELL: tide_height = 6; print('so far', flush=True); await bash('touch ../allowed', escalate='Outside.')",
        )
        expect(page.locator(".run.running .live")).to_contain_text("so far")
        expect(page.get_by_role("form", name="Question")).to_be_focused()
        is_in(page, "Needs you")
        keys.type("\n")
        assert not Path("../allowed").exists()
        keys.press("Tab")
        expect(page.get_by_role("button", name="Allow", exact=True)).to_be_focused()
        keys.press("Enter")
        is_in(page, "Idle")
        assert Path("../allowed").exists()

        keys.press("Control+.")
        keys.type("if True:\nprint(7 * tide_h")
        keys.press("Tab")
        expect(page.get_by_role("textbox", name="Python cell")).to_have_value(
            "if True:\n    print(7 * tide_height"
        )
        keys.type(")")
        keys.press("Shift+Enter")
        expect(page.locator(".run.users .output")).to_have_text("42")
        keys.type("print('waiting', flush=True); await asyncio.Event().wait()")
        keys.press("Shift+Enter")
        expect(page.locator(".live")).to_contain_text("waiting")
        keys.press("Escape")
        expect(page.locator(".run.users.failed")).to_contain_text("waiting")

        keys.press("Control+.")
        keys.type("/cos")
        expect(page.get_by_role("option")).to_have_count(1)
        keys.type("\n\n")
        expect(page.locator(".result")).to_contain_text("this agent")
        click(page, "north/heron")
        page.get_by_role("menuitem", name="north/egret").click()
        expect(page.get_by_role("button", name="north/egret")).to_be_visible()
        do(page, "MODEL: which?", "egret")

        files = [
            ("dot.png", "image/png", list(base64.b64decode(PNG))),
            ("tides.csv", "text/csv", list(b"3,4")),
        ]
        dropped = page.evaluate_handle(
            """(files) => {
                const data = new DataTransfer();
                for (const [name, type, bytes] of files) data.items.add(new File([new Uint8Array(bytes)], name, { type }));
                return data;
            }""",
            files,
        )
        page.locator(".scroller").dispatch_event("drop", {"dataTransfer": dropped})
        do(page, "PICTURES: how many?", "I see 1.")
        request = page.locator(".request").last
        expect(request.locator("img")).to_be_visible()
        assert Path(request.inner_text().split("Attached: ")[1].strip()).read_text() == "3,4"


def sessions_are_found_named_forked_exported_and_removed():
    Path("../harbour").mkdir()
    with Server() as server, opened(server, viewport={"width": 390, "height": 780}) as page:
        click(page, "Sessions")
        expect(page.get_by_text("No sessions yet")).to_be_visible()
        page.keyboard.press("Escape")
        page.get_by_label("Folder").fill("../absent")
        send(page, "Count the herons. SAY: There are seventeen.")
        expect(page.get_by_role("alert")).to_contain_text("is no folder")
        page.get_by_label("Folder").fill("../harbour")
        click(page, "Send")
        expect(page.locator(".parts .answer")).to_have_text("There are seventeen.")
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        page.set_viewport_size({"width": 1440, "height": 900})
        click(page, "Dismiss")
        other = server.finish("Hello.")
        dashr("send", other, "SAY: The gate code is 4417.")
        dashr("wait", other)
        rows = page.get_by_role("navigation", name="Sessions").locator(".row")
        expect(page.locator(".sessions h2")).to_have_text(["work", "harbour"])
        expect(rows.last).to_contain_text("$0.")
        act(page, "Rename")
        page.keyboard.type(f"{MARKUP}\n")
        expect(rows.locator(".name")).to_have_text([MARKUP, "Hello."])
        page.keyboard.press("Control+k")
        page.keyboard.type("GATE  code")
        expect(rows).to_have_count(1)
        expect(rows.locator(".excerpt")).to_contain_text("gate code is 4417")
        page.get_by_label("Search sessions").fill("")

        with page.expect_download() as download:
            act(page, "Export as Markdown")
        assert "There are seventeen." in Path(download.value.path()).read_text()
        for count, status in ((3, "Idle"), (4, "Ended")):
            original = page.url
            act(page, "Fork")
            expect(page).not_to_have_url(original)
            expect(rows).to_have_count(count)
            expect(page.locator(".parts .answer")).to_have_text("There are seventeen.")
            is_in(page, status)
            if status == "Idle":
                act(page, "End the session")
                is_in(page, "Ended")
        removed = page.url
        act(page, "Remove")
        click(page, "Remove")
        expect(rows).to_have_count(3)
        page.goto(removed)
        expect(page.get_by_text("This session cannot be opened")).to_be_visible()


def variables_changes_and_context_are_looked_into_and_rewound():
    Path("tidé table.txt").write_text("low\n")
    with Server("--set", "compaction.retain_tokens=10") as server, opened(server) as page:
        do(
            page,
            "CELL: tides = [{'day': n, 'height': n * 37 % 1000, 'notes': [n]} for n in range(1000)]",
        )
        view = show(page, "Variables")
        view.get_by_role("button", name="tides").click()
        first = view.locator("tbody tr").first.locator("td")
        expect(view.locator("tbody tr")).to_have_count(50)
        for wanted in (["0", "0", "[0]"], ["27", "999", "[27]"]):
            view.get_by_role("button", name="height").click()
            expect(view.locator("[aria-sort]")).to_have_attribute(
                "aria-sort", "ascending" if wanted[0] == "0" else "descending"
            )
            expect(first).to_have_text(wanted)
        click(page, "Next page")
        expect(first.nth(1)).to_have_text("949")
        view.locator("tbody button").first.click()
        expect(view.locator("tbody th")).to_have_text(["day", "height", "notes"])

        do(
            page,
            "CELL: tides.clear(); print('gate code', 4400 + 17, 'pad ' * 1500); await write('tidé table.txt', 'high')",
        )
        expect(view).to_contain_text("is gone")
        send(page, "/py tides.extend([{'ebb': 1}] * 1000)")
        expect(view.locator("tbody th")).to_have_text(["ebb"])
        do(page, "CELL: await compact()")
        view = show(page, "Context")
        expect(view.locator(".shares")).to_contain_text("system prompt")
        view.get_by_text("became a summary").click()
        expect(view.get_by_text("A short summary.")).to_be_visible()
        view.get_by_label("Search the originals").fill("code 4417")
        expect(view.locator(".hits summary")).to_contain_text("compacted")
        expect(view.locator(".hits summary mark")).to_have_text("code 4417")

        act(page, "End the session")
        view = show(page, "Changes")
        click(page, "Resume the session")
        expect(view.locator(".file .title")).to_have_text("tidé table.txt")
        expect(view.locator(".removed")).to_have_text("-low")
        original = page.url
        click(page, "Rewind to before turn 2")
        question = page.get_by_role("form", name="Question")
        expect(question).to_contain_text("tidé table.txt")
        assert Path("tidé table.txt").read_text() == "high"
        question.get_by_role("button").first.click()
        expect(page).not_to_have_url(original)
        assert Path("tidé table.txt").read_text() == "low\n"
        assert "tides.clear()" in page.get_by_role("textbox", name="Message").input_value()
        expect(page.locator(".request")).to_have_count(1)


def agents_are_opened_and_a_branch_is_kept():
    check = "branches.check=grep -q 3 tide.txt"
    with Server("--set", check) as server, opened(server) as page:
        send(
            page,
            "CELL: await rlm('spawn', 'HA' + 'NG: Looking', label='scout', run_in_background=False)",
        )
        view = show(page, "Agents")
        scout = view.get_by_role("link", name="scout")
        expect(scout.get_by_role("img", name="Working")).to_be_visible()
        scout.click()
        expect(page.locator(".draft")).to_have_text("Looking")
        click(page, "Stop scout")
        is_in(page, "Idle")
        do(page, "SAY: Nothing there.", "Nothing there.")
        expect(scout).to_contain_text("Nothing there.")

        view.get_by_role("link", name="Main agent").click()
        expect(page.locator(".run")).to_have_count(1)
        is_in(page, "Idle")
        send(page, "/try 2 CELL: open('tide.txt', 'w').write('by {agent}')\nEND")
        branches = view.get_by_role("article")
        expect(branches.locator(".tally .verdict")).to_have_text(["Checks pass", "Checks fail"])
        expect(branches.locator(".added")).to_have_text(["+by 3", "+by 2"])
        left, right = (it.bounding_box() for it in branches.all())
        assert left["y"] == right["y"] and left["x"] < right["x"]
        expect(page.get_by_role("form", name="Question")).to_be_visible()
        assert not Path("tide.txt").exists()
        branches.last.get_by_role("button", name="Keep").click()
        expect(branches.last).to_contain_text("Kept")
        assert Path("tide.txt").read_text() == "by 2"


def a_long_session_loads_as_it_is_scrolled_and_survives_a_lost_server():
    with Server() as server:
        session = server.finish("SAY: Answer 0.")
        dashr("stop", session)
        log = Path(os.environ["DASHR_HOME"], "sessions", session, "session.jsonl")
        turn = log.read_text().splitlines()[1:]
        with log.open("a") as file:
            for number in range(1, 100):
                for line in turn:
                    event = json.loads(line.replace("Answer 0", f"Answer {number}"))
                    event["seq"] += number * len(turn)
                    event["sources"] = [it + number * len(turn) for it in event.get("sources", [])]
                    print(json.dumps(event), file=file)

        with opened(server, f"#/{session}") as page:
            answers = page.locator(".parts .answer")
            expect(answers.last).to_be_in_viewport()
            assert answers.count() < 70
            while answers.count() < 100:
                count = answers.count()
                page.locator(".scroller").evaluate("it => it.scrollTo(0, 0)")
                expect(answers).not_to_have_count(count)
            expect(answers).to_have_text([f"Answer {number}." for number in range(100)])

            # The stream breaks, and the session goes on meanwhile.
            page.route("**/api/**", lambda route: route.abort())
            page.evaluate("window.stop()")
            expect(page.get_by_role("alert")).to_contain_text("Reconnecting")
            dashr("send", session, "SAY: Answer 100.")
            dashr("wait", session)
            expect(answers).to_have_count(100)
            page.unroute("**/api/**")
            expect(answers).to_have_text([f"Answer {number}." for number in range(101)])
            expect(page.locator(".request")).to_have_count(101)
            expect(page.get_by_role("alert")).to_have_count(0)

            # A hidden tab lets go of an idle session, and catches up when it is shown.
            hide = """(value) => {
                Object.defineProperty(document, 'hidden', { value, configurable: true });
                document.dispatchEvent(new Event('visibilitychange'));
            }"""
            is_in(page, "Idle")
            with page.expect_event("requestfailed", lambda it: "/notebook" in it.url):
                page.evaluate(hide, True)
            dashr("send", session, "SAY: Answer 101.")
            page.evaluate(hide, False)
            expect(answers).to_have_text([f"Answer {number}." for number in range(102)])

            server.process.kill()
            server.process.wait()
            with Server("--port", str(server.port)):
                expect(page.get_by_role("alert")).to_contain_text("started anew")
