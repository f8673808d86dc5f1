# The demo's model. Each `expect` checks a real result, so the demo fails if the stack does.
version: 1
replies:
  - description: Run the tests, find the function and read the logs, all at once
    cell: |
      tests, found, logs = await asyncio.gather(
          bash("python3 -B -m unittest"), grep("def tidal_range"), file_glob("logs/*")
      )
      print(tests["stderr"]["text"].splitlines()[-1])
      source = found["matches"][0]["path"]
      print((await read(source))["text"].splitlines()[-1])
      for path in sorted(logs["paths"]):
          print((await read(path))["text"], end="")

  - expect: ["FAILED (failures=1)", "heights[0]"]
    say: It takes the first reading for the lowest.
    description: Fix it, and run the tests again
    cell: |
      await edit(source, "heights[0]", "min(heights)")
      tests = await bash("python3 -B -m unittest")
      print("exit code", tests["exitCode"])

  - expect: exit code 0
    description: Give each log to a child agent, and get numbers back
    cell: |
      async def faults(path):
          task = f"Count the faults in {path}"
          child = await rlm("spawn", task, label=path, schema={"type": "integer"}, run_in_background=False)
          return child["value"]

      print("faults:", sum(await asyncio.gather(*map(faults, sorted(logs["paths"])))))

  - expect: "faults: 3"
    description: Replace the conversation so far with a summary
    cell: await compact()

  - expect_in_request: ctx-1
    say: The summary has lost the gate code, but the original is still there.
    description: Recall it word for word
    cell: |
      found = await recall(pattern=r"gate code changed")
      print([line for line in found["entries"][0]["text"].splitlines() if "code" in line])

  - expect: gate code changed to 4417
    say: |-
      `tidal_range` took the first reading for the lowest; it now uses `min`, and both tests pass.
      The logs report 3 faults, and the west gate's code is now 4417.

agents:
  - when: logs/east.txt
    replies:
      - {description: Count, cell: '(await read("logs/east.txt"))["text"].count("FAULT")'}
      - {expect: "1", say: "1"}
  - when: logs/west.txt
    replies:
      - {description: Count, cell: '(await read("logs/west.txt"))["text"].count("FAULT")'}
      - {expect: "2", say: "2"}

compaction:
  - say: Fixed `tidal_range` in tides.py, and the tests pass. The two logs hold 3 faults.
