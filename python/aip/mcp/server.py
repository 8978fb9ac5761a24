"""Serves the tools over stdio, on the official SDK."""

import inspect
import os
import signal
import threading
from functools import cache
from typing import Any, get_type_hints

import anyio
import msgspec
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from aip import __version__
from aip.core.errors import AipError, storable
from aip.core.results import schemas
from aip.core.run import probe
from aip.mcp.tools import ACCESS, Grants, Tools, offered
from aip.repository import Repository

_INSTRUCTIONS = (
    "AIP records the workspace as immutable states. To try rival fixes, snapshot each one with the "
    "same base and intent, then verify each: a verdict comes from a fresh copy of the state."
)


@cache
def _arguments(name: str) -> type[msgspec.Struct]:
    method = getattr(Tools, name)
    hints = get_type_hints(method, include_extras=True)
    fields: list[Any] = [
        (key, hints[key]) if each.default is each.empty else (key, hints[key], each.default)
        for key, each in inspect.signature(method).parameters.items()
        if key != "self"
    ]
    return msgspec.defstruct(name, fields, forbid_unknown_fields=True)


def _describe(name: str) -> types.Tool:
    method = getattr(Tools, name)
    return types.Tool(
        name=name,
        description=" ".join(method.__doc__.split()),
        input_schema=schemas.of(_arguments(name)),
        output_schema=schemas.of(get_type_hints(method)["return"]),
        annotations=types.ToolAnnotations(read_only_hint=ACCESS[name] == "read"),
    )


def _call(tools: Tools, names: list[str], name: str, given: dict[str, Any]) -> types.CallToolResult:
    try:
        if name not in names:
            hint = "see `aip mcp --help` for the flags that offer more tools"
            raise AipError("usage", f"this server offers no tool named {name}", hint)
        try:
            arguments = msgspec.structs.asdict(msgspec.convert(given, _arguments(name)))
        except msgspec.ValidationError as cause:
            raise AipError("usage", str(cause)) from None
        encoded = schemas.encode(getattr(tools, name)(**arguments))
    except AipError as error:
        text = f"{error.code}: {error.message}" + (f"\nhint: {error.hint}" if error.hint else "")
        return types.CallToolResult(content=[types.TextContent(text=storable(text))], is_error=True)
    content = types.TextContent(text=encoded.decode())
    return types.CallToolResult(content=[content], structured_content=msgspec.json.decode(encoded))


def serve(repository: Repository, grants: Grants) -> None:
    if grants.policy is not None:
        probe.parse_policy(grants.policy)
    anyio.run(_Service(repository, grants).run)


class _Service:
    def __init__(self, repository: Repository, grants: Grants) -> None:
        self._repository, self._grants, self._names = repository, grants, offered(grants)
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
        return types.ListToolsResult(tools=[_describe(name) for name in self._names])

    async def _call_tool(
        self, context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        cancel = threading.Event()

        def work() -> types.CallToolResult:
            self._running.add(cancel)
            try:
                tools = Tools(self._repository, self._grants, cancel)
                return _call(tools, self._names, params.name, params.arguments or {})
            finally:
                self._running.discard(cancel)

        try:
            return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
        finally:
            cancel.set()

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
