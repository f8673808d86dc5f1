//! The MCP client against servers that others wrote. They are installed once, in the cache.

use std::path::PathBuf;

use dashr_testbed::{Bed, Value, cell, json};

use super::mcp::{preset, when};
use crate::{bed, has};

const PYTHON_SERVER: &str = r#"
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("sdk")

class Point(BaseModel):
    x: int
    y: int

@server.tool()
def mirror(point: Point, twice: bool = False) -> Point:
    return point if twice else Point(x=point.y, y=point.x)

@server.tool()
async def grow(ctx: Context) -> None:
    server.add_tool(lambda: "it is new", name="late")
    await ctx.session.send_tool_list_changed()

server.run()
"#;

/// Runs a shell command in a folder of the cache, unless it has succeeded there before.
fn install(bed: &Bed, name: &str, command: &str) -> PathBuf {
    let folder = PathBuf::from(&bed.env["DASHR_CACHE"]).join("test-servers").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    let once = format!("test -e installed || {{ {command} && touch installed; }}");
    bed.spawn(bed.program("sh").current_dir(&folder).args(["-c", &once])).wait().exits(0);
    folder
}

fn run(bed: &Bed, config: Value, cues: &[(&'static str, &str)]) -> String {
    let cues = cues.iter().map(|(cue, source)| (*cue, cell(source)));
    let flags = [preset(bed, "rlm", config), ["--max-steps", "600"]].concat();
    bed.start(when(cues, cell("pass")), &flags).wait().exits(0).results().concat()
}

#[test]
#[ignore = "needs Node, and installs a package from npm"]
fn the_reference_server_works_from_a_cell() {
    let bed = bed();
    let command = "npm install --prefix . @modelcontextprotocol/server-everything@2026.8.31";
    let server =
        install(&bed, "everything", command).join("node_modules/.bin/mcp-server-everything");
    let source = "
        total, weather, logo = await asyncio.gather(
            mcp__odd__get_sum(40, 2),
            mcp__odd__get_structured_content(location='Chicago'),
            mcp__odd__get_tiny_image(),
        )
        print(total['content'][0]['text'], sorted(weather['structuredContent']))
        print([block['type'] for block in logo['content']])";
    let results = run(&bed, json!({ "command": server }), &[("is ready", source)]);
    has(&results, &["is 42", "['conditions', 'humidity', 'temperature']", "'image'"]);
}

#[test]
#[ignore = "installs a package from PyPI"]
fn a_server_on_the_python_sdk_works_from_a_cell() {
    let bed = bed();
    let folder = install(&bed, "python-sdk", "python3 -m venv . && bin/pip install mcp==2.4.1");
    let config = json!({ "command": folder.join("bin/python"), "args": ["-c", PYTHON_SERVER] });
    let cues = [
        ("is ready", "(await mcp__odd__mirror({'x': 1, 'y': 2}, False))['structuredContent']"),
        ("is ready", "await mcp__odd__grow()"),
        ("New: mcp__odd__late", "await mcp__odd__late()"),
    ];
    has(&run(&bed, config, &cues), &["{'x': 2, 'y': 1}", "it is new"]);
}
