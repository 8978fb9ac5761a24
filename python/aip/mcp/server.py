"""Serves the tools over stdio, on the official SDK."""

import os
import signal
import threading
from collections.abc import Callable
from contextvars import ContextVar
from itertools import count
from typing import Any

import anyio
import msgspec
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from aip import __version__
from aip.core.errors import AipError, storable
from aip.core.results import schemas
from aip.core.run import probe
from aip.mcp import paging
from aip.mcp.signatures import Signature
from aip.mcp.tools import Grants, Tool, offered
from aip.repository import Cancel, Repository

_INSTRUCTIONS = (
    "AIP records the workspace as immutable states. To try rival fixes, snapshot each one with the "
    "same base and intent, then verify each: a verdict comes from a private view of the state. "
    "If a reply's lists had to be cut, its field `shortened` has their true lengths."
)
_PULSE_SECONDS = 2

_phase: ContextVar[list[str]] = ContextVar("phase")
"""Holds what the current call is doing."""


def serve(open_repository: Callable[..., Repository], grants: Grants) -> None:
    """`open_repository` is given a `progress` listener."""
    if grants.policy is not None:
        probe.parse_policy(grants.policy)
    anyio.run(_Service(open_repository(progress=_hear), grants).run)


def _hear(name: str, done: int, total: int | None) -> None:
    _phase.get([""])[0] = f"{name} {done:,}/{total:,}" if total else name


def _describe(name: str, tool: Tool, signature: Signature) -> types.Tool:
    return types.Tool(
        name=name,
        description=tool.description,
        input_schema=signature.input_schema,
        output_schema=signature.output_schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.access == "read",
            destructive_hint=tool.destroys,
            idempotent_hint=tool.access == "read",
            open_world_hint=tool.reaches_out,
        ),
    )


async def _pulse(context: ServerRequestContext[Any, Any], phase: list[str]) -> None:
    """A client gives up on a call that is silent for a minute, as a test run may be."""
    for number in count(1):
        await anyio.sleep(_PULSE_SECONDS)
        await context.session.report_progress(number * _PULSE_SECONDS, None, phase[0] or "working")


class _Service:
    def __init__(self, repository: Repository, grants: Grants) -> None:
        self._repository, self._tools = repository, offered(grants)
        self._signatures = {name: Signature(name, t, grants) for name, t in self._tools.items()}
        self._running: set[threading.Event] = set()

    async def run(self) -> None:
        server: Server[Any] = Server(
            "aip",
            version=__version__,
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._stop_on_signal)
            async with stdio_server() as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
            await self._stop_calls()
            tasks.cancel_scope.cancel()

    async def _list_tools(self, context: object, params: object) -> types.ListToolsResult:
        tools = [_describe(name, t, self._signatures[name]) for name, t in self._tools.items()]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(
        self, context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        cancel, phase = threading.Event(), [""]

        def work() -> types.CallToolResult:
            self._running.add(cancel)
            _phase.set(phase)
            try:
                return self._answer(params.name, params.arguments or {}, cancel)
            finally:
                self._running.discard(cancel)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_pulse, context, phase)
            try:
                result = await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
            finally:
                cancel.set()
            tasks.cancel_scope.cancel()
        return result

    def _answer(self, name: str, given: dict[str, Any], cancel: Cancel) -> types.CallToolResult:
        try:
            if name not in self._signatures:
                hint = "see `aip mcp --help` for the flags that offer more tools"
                raise AipError("usage", f"this server offers no tool named {name}", hint)
            found = self._signatures[name].call(self._repository, given, cancel)
        except AipError as error:
            text = paging.fitting(storable(f"{error.code}: {error.message}"))
            text += f"\nhint: {storable(error.hint)}" if error.hint else ""
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
        reply = paging.shortened(msgspec.json.decode(schemas.encode(found)))
        content = types.TextContent(text=schemas.encode(reply).decode())
        return types.CallToolResult(content=[content], structured_content=reply)

    async def _stop_calls(self) -> None:
        """Waits for every call to stop its process group and save its evidence."""
        while running := list(self._running):
            for cancel in running:
                cancel.set()
            await anyio.sleep(0.02)

    async def _stop_on_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            async for _ in signals:
                await self._stop_calls()
                # The SDK's reader is blocked on stdin, in a thread that cannot be cancelled.
                os._exit(1)
