"""A server on the official SDK. On HTTP it writes its address to `address`, and wants a sign-in."""

import secrets
import socket
import sys
import time
from pathlib import Path

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel


class Authority:
    """Agrees to every sign-in. Its first token is about to run out, so it must be refreshed."""

    def __init__(self):
        self.known = {}

    async def get_client(self, client_id):
        return self.known.get(client_id)

    async def register_client(self, client):
        self.known[client.client_id] = client

    async def authorize(self, client, params):
        fields = params.model_dump() | {"scopes": [], "expires_at": time.time() + 600}
        code = AuthorizationCode(code=secrets.token_hex(), client_id=client.client_id, **fields)
        self.known[code.code] = code
        return construct_redirect_uri(str(params.redirect_uri), code=code.code, state=params.state)

    async def load_authorization_code(self, _client, code):
        return self.known.pop(code, None)

    load_refresh_token = load_authorization_code

    async def exchange_authorization_code(self, client, _code):
        return self.issue(client, "first", 1)

    async def exchange_refresh_token(self, client, _token, _scopes):
        return self.issue(client, "refreshed", 3600)

    async def load_access_token(self, token):
        return self.known.get(token) if token.startswith("refreshed") else None

    def issue(self, client, name, lifetime):
        access, refresh = f"{name}-{secrets.token_hex()}", secrets.token_hex()
        self.known[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.known[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=lifetime)


class Berth(BaseModel):
    number: int
    at_night: bool


transport, options = sys.argv[1], {}
if transport != "stdio":
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    options["auth_server_provider"] = Authority()
    options["auth"] = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/{transport}",
        client_registration_options=ClientRegistrationOptions(enabled=True),
    )
server = MCPServer("harbour", **options)


@server.tool()
async def root(ctx: Context) -> str:
    return str((await ctx.session.list_roots()).roots[0].uri)


@server.tool()
async def moor(ctx: Context) -> str:
    answer = await ctx.elicit("Where to?", Berth)
    return f"{answer.action} {getattr(answer, 'data', '')}"


@server.resource("tides://{port}")
def tides(port: str) -> str:
    return f"High water in {port}."


@server.prompt()
def forecast(port: str, when: str = "today") -> str:
    return f"Forecast {port} for {when}."


if transport == "stdio":
    server.run()
else:
    app = server.sse_app() if transport == "sse" else server.streamable_http_app()
    Path("address.new").write_text(f"{origin}/{transport}")
    Path("address.new").rename("address")
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
