"""Calls each tool of `escrow mcp`, in a copy of the pricing example. The argument is the escrow binary."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


def children(parent: str) -> list[str]:
    pid = Path("/proc", parent).resolve().name
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text(errors="replace"):
                found.append(status.parent.name)
    return found


async def use(session: ClientSession) -> None:
    messages: list[str] = []

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        messages.append(message or "")

    async def call(tool: str, **arguments: object) -> dict[str, Any]:
        result = await session.call_tool(tool, arguments, progress_callback=on_progress)
        return result.model_dump(by_alias=True)

    async def refused(cause: str, tool: str, **arguments: object) -> None:
        result = await call(tool, **arguments)
        assert result["isError"] and cause in result["content"][0]["text"], result

    await session.initialize()
    assert [tool.name for tool in (await session.list_tools()).tools] == ["suggest", "preview", "run", "show", "diff"]
    scope = (await call("suggest"))["structuredContent"]["scopes"][0]
    terms = {"goal": "bulk", "scope": [scope["path"], ".envrc"], "probes": [scope["probes"][0]["command"]]}

    for key in ["reveal", "read", "env", "allow_host", "forward", "root", "force", "command", "setup", "scratch"]:
        await refused("unknown field", "preview", **terms, **{key: ["x"]})
    await refused("outside this server's scope", "preview", **{**terms, "scope": ["other"]})
    await refused("runs only fixer", "preview", **terms, agent="claude")
    await refused("was previewed", "run", digest="0" * 32)
    [unknown] = await asyncio.gather(call("no-such-tool"), return_exceptions=True)
    assert getattr(unknown, "code", None) == -32602, unknown

    preview = (await call("preview", **terms))["structuredContent"]
    assert preview["command"].startswith("escrow fix bulk --scope pricing"), preview
    receipt = (await call("run", digest=preview["digest"]))["structuredContent"]
    assert receipt["verdict"] == "verified", receipt
    assert receipt["merged"], receipt
    assert not list(Path.home().glob(".local/state/escrow/work/*"))
    assert receipt["blocked"] == [{"path": ".envrc", "reason": "protected"}], receipt
    assert any("running the" in message for message in messages), messages
    assert (await call("show"))["content"][0]["text"].startswith("VERIFIED")
    assert "+    is_bulk" in (await call("diff", run=receipt["run"]))["content"][0]["text"]

    # The server goes on, so it has to reap its sandboxes.
    (server,) = children("self")
    for _ in range(6000):
        if not (left := children(server)):
            break
        await asyncio.sleep(0.05)
    assert not left, left


async def main() -> None:
    flags = ["mcp", "--scope", "pricing", "--scope", ".envrc", "--agent", "fixer"]
    async with (
        stdio_client(StdioServerParameters(command=sys.argv[1], args=flags)) as (reader, writer),
        ClientSession(reader, writer) as session,
    ):
        await use(session)
    print("all steps passed")


asyncio.run(main())
