//! The MCP client against servers that others wrote. They are installed once, in the cache.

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

fn run(bed: &Bed, config: Value, cues: &[(&'static str, &str)]) -> String {
    let cues = cues.iter().map(|(cue, source)| (*cue, cell(source)));
    let flags = [preset(bed, "rlm", config), ["--max-steps", "600"]].concat();
    bed.start(when(cues, cell("pass")), &flags).wait().exits(0).results().concat()
}

#[test]
fn the_reference_server_works_from_a_cell() {
    let bed = bed();
    let command = "npm install --prefix . @modelcontextprotocol/server-everything@2026.8.31";
    let server = bed.installed(command).join("node_modules/.bin/mcp-server-everything");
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
fn a_server_on_the_python_sdk_works_from_a_cell() {
    let bed = bed();
    let config = json!({ "command": bed.python_with("mcp==2.4.1"), "args": ["-c", PYTHON_SERVER] });
    let cues = [
        ("is ready", "(await mcp__odd__mirror({'x': 1, 'y': 2}, False))['structuredContent']"),
        ("is ready", "await mcp__odd__grow()"),
        ("New: mcp__odd__late", "await mcp__odd__late()"),
    ];
    has(&run(&bed, config, &cues), &["{'x': 2, 'y': 1}", "it is new"]);
}

#[test]
fn a_server_that_refuses_the_handshake_is_spoken_to_without_one() {
    const SERVER: &str = "
        const sdk = require('module').createRequire(process.argv[1] + '/');
        const { McpServer } = sdk('@modelcontextprotocol/server');
        const make = () => {
            const server = new McpServer({ name: 'strict', version: '1' });
            server.registerTool('tide', {}, () => ({ content: [{ type: 'text', text: 'ebbing' }] }));
            return server;
        };
        sdk('@modelcontextprotocol/server/stdio').serveStdio(make, { legacy: 'reject' });";
    let bed = bed();
    let folder = bed.installed("npm install --prefix . @modelcontextprotocol/server@2.6.0");
    let config = json!({ "command": "node", "args": ["-e", SERVER, folder] });
    has(&run(&bed, config, &[("is ready", "await mcp__odd__tide()")]), &["ebbing"]);
}
