"""The package `dashr`, and the pages of variables, with real dataframes."""

import asyncio
import contextlib
import datetime
import decimal
import json
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import dashr
import numpy as np
import pandas as pd
import polars as pl

from server import Server, eventually, priced_models
from server import dashr as run_dashr

OPTIONS = {"flags": priced_models()}


@contextlib.contextmanager
def raises(kind, *words):
    try:
        yield
    except kind as error:
        assert all(word in str(error) for word in words), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def live():
    return json.loads(run_dashr("ps", "--json").stdout)


def a_task_takes_variables_and_gives_a_value_or_raises():
    frame = pd.DataFrame({"rack": ["a", "b", "b"], "note": ["unseen-4417"] * 3})
    with dashr.Session(context={"df": frame}, **OPTIONS) as session:
        first = session.ask("CELL: worst = df.rack.mode()[0]")
        assert (first.text, session.get("worst")) == ("Done.", "b")
        assert session.variables() == {"df": "DataFrame", "worst": "str"}
        with raises(dashr.TaskError, "no such model"):
            session.ask("FAIL: no such model")
        with raises(dashr.TaskError, "time limit"):
            session.ask("HANG: Half", timeout=0.2)
        with raises(dashr.CellError, "ZeroDivisionError"):
            session.execute("1 / 0")
        second = session.ask("SAY: Again.")
        assert 0 < second.usage.output < first.usage.output and 0 < second.cost
        assert "heron" in session.ask("/model north/heron").text
    log = Path(os.environ["DASHR_HOME"], "sessions", session.id, "session.jsonl").read_text()
    assert "shape (3, 2)" in log and "unseen-4417" not in log
    assert live() == []
    with dashr.Session(resume=session.id, **OPTIONS) as resumed:
        assert resumed.execute("print(worst * 2)").strip() == "bb"

    schema = {"type": "object", "required": ["rack"]}
    assert dashr.run('SAY: {"rack": "b"}', schema=schema, **OPTIONS).value == {"rack": "b"}
    with raises(dashr.Error, "install DASHR"):
        dashr.run("Hello", binary="absent-dashr")
    with raises(dashr.Error, "absent"):
        dashr.run("Hello", preset="absent")


def values_come_back_whole_and_are_never_unpickled():
    moment = datetime.datetime(2026, 3, 1, 12, tzinfo=datetime.UTC)
    plain = [
        *(None, True, 2**100, -0.5, float("inf"), "é\ud800", b"\0\xff", 1 - 2j, Path("a/b")),
        *({(1, 2): {3}, None: frozenset("a")}, {"type": "bytes", "value": "AA=="}, ()),
        *(
            moment,
            moment.date(),
            moment.time(),
            datetime.timedelta(-1, 2, 3),
            decimal.Decimal("1.10"),
        ),
    ]
    frame = pd.DataFrame(
        {
            "depth": np.array([1.5, np.nan], dtype="float32"),
            "count": pd.array([1, None], dtype="Int64"),
            "name": ["a", None],
            "kind": pd.Categorical(["x", "y"]),
            "when": pd.to_datetime(["2026-03-01", None]),
            7: [[1], {"a": 2}],
        },
        index=pd.MultiIndex.from_tuples([("n", 1), ("s", 2)], names=["side", None]),
    )
    arrays = [np.arange(6, dtype="int16").reshape(2, 3).T, np.array(["a", None], dtype=object)]
    polar = pl.DataFrame(
        {"a": pl.Series([1, None], dtype=pl.Int8), "b": [[1], [2, 3]], "c": ["x", "y"]}
    )
    context = {"plain": plain, "frame": frame, "arrays": arrays, "polar": polar}
    with dashr.Session(context=context, **OPTIONS) as session:
        session.execute("column = frame['count']\nclass Odd: pass\nodd = [Odd()]")
        # Whatever the sandbox sends, nothing here could unpickle it.
        pickle.load = pickle.loads = pickle.Unpickler = None
        assert [(type(it), it) for it in session.get("plain")] == [(type(it), it) for it in plain]
        pd.testing.assert_frame_equal(session.get("frame"), frame)
        pd.testing.assert_series_equal(session.get("column"), frame["count"])
        for back, array in zip(session.get("arrays"), arrays, strict=True):
            np.testing.assert_array_equal(back, array, strict=True)
        assert session.get("polar").equals(polar) and session.get("polar").schema == polar.schema
        with raises(dashr.Error, "`Odd` is not plain data"):
            session.get("odd")
        with raises(dashr.Error, "no variable `absent`"):
            session.get("absent")
    pointers = {
        "type": "numpy.ndarray",
        "value": ["|O", [1], {"type": "bytes", "value": "AAAAAAAAAAA="}],
    }
    for text in (json.dumps(pointers), '{"type": "os.system", "value": "true"}'):
        with raises(dashr.Error, "cannot be read"):
            dashr._values.loads(text)


def asyncio_streams_and_cancels_and_a_dead_caller_leaves_nothing():
    async def main():
        async with dashr.Session(**OPTIONS) as session:
            await session.aset("n", 6)
            kinds = [it["type"] async for it in session.astream("CELL: n *= 7")]
            assert kinds.index("tool/call") < kinds.index("tool/result") and kinds[-1] == "result"
            waiting = "CELL: open('begun', 'w'); await rlm('spawn', 'HA' + 'NG: x', run_in_background=False)"
            task = asyncio.create_task(session.aask(waiting))
            await asyncio.to_thread(eventually, "the cell", Path("begun").exists)
            task.cancel()
            with raises(asyncio.CancelledError):
                await task
            assert (await session.aask("SAY: Back.")).text == "Back."
            # As in Jupyter, whose loop is running when a cell makes a plain call.
            assert session.get("n") == await session.aget("n") == 42
        answers = await asyncio.gather(*(dashr.arun(f"SAY: {it}", **OPTIONS) for it in "ab"))
        assert [it.text for it in answers] == ["a", "b"]

    asyncio.run(main())
    caller = subprocess.Popen(
        [sys.executable, "-c", f"import dashr; dashr.run('HANG: x', **{OPTIONS})"]
    )
    eventually("its task", lambda: [it["status"] for it in live()] == ["running"])
    caller.kill()
    eventually("its session to end", lambda: live() == [])


def any_page_of_a_sorted_table_is_that_of_a_whole_sort():
    making = """
import numpy as np, pandas as pd, polars as pl
rng = np.random.default_rng(7)
few, many = rng.integers(0, 4, 30_000), rng.integers(-10**6, 10**6, 30_000)
gaps = np.where(rng.random(30_000) < 0.1, np.nan, many)
frame = pd.DataFrame({"few": few, "many": many, "gaps": gaps, "text": many.astype(str)})
frame["kind"], frame["masked"] = pd.Categorical(few), pd.array(gaps, dtype="Int64")
array, polar = np.column_stack([few, gaps]), pl.DataFrame({"few": few, "many": many})
records = frame[["few", "gaps"]].to_dict("records")
"""
    made = {}
    exec(making, made)  # noqa: S102
    seeded = random.Random(7)
    with Server("--set", f"ipython.environment={sys.executable}") as server:
        route = f"/sessions/{server.finish(f'CELL: {making}')}/variables"

        def page(name, **query):
            words = "&".join(f"{key}={str(value).lower()}" for key, value in query.items())
            return server.call("GET", f"{route}/{name}?{words}")["table"]

        tables = {"frame": made["frame"], "array": pd.DataFrame(made["array"])}
        tables |= {
            "polar": made["frame"][["few", "many"]],
            "records": pd.DataFrame(made["records"]),
        }
        for name, table in tables.items():
            for sort in range(table.shape[1]):
                for descending in (False, True):
                    column = table.iloc[:, sort]
                    whole = column.sort_values(ascending=not descending).reset_index(drop=True)
                    for offset in (0, seeded.randrange(30_000), column.count() - 20):
                        look = {"sort": sort, "descending": descending}
                        pages = [page(name, offset=offset + it, limit=25, **look) for it in (0, 25)]
                        positions = [row["position"] for it in pages for row in it["rows"]]
                        wanted = whole[offset : offset + 50].reset_index(drop=True)
                        case = (name, look, offset)
                        assert column[positions].reset_index(drop=True).equals(wanted), case
                        assert len(set(positions)) == len(positions), case
        assert (page("frame")["length"], len(page("frame")["rows"])) == (30_000, 50)
