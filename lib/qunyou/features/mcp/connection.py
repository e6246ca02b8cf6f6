"""One connection to a server, for callers that don't await.

The SDK is async, so this module, alone among the features, runs a thread: one event loop for all
servers. It is imported only when a server is set.
"""

import base64
import json
import math
import os
import tempfile
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, TextIO, cast
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError
from mcp.types import CallToolResult, ImageContent, Implementation

from qunyou import __version__
from qunyou.errors import Refusal
from qunyou.features.mcp.endpoints import Endpoint
from qunyou.features.mcp.status import RemoteTool
from qunyou.masking import mask_secrets
from qunyou.web import is_loopback

MOST_PAGES = 20
LONGEST_ERROR = 300
COMPLAINT_BYTES = 4096
NOT_CONNECTED = "这个 MCP 服务器现在没连上。"


@dataclass(frozen=True)
class Result:
    text: str
    images: list[bytes]


class Loop:
    def __init__(self) -> None:
        self._running = ExitStack()
        self.portal = self._running.enter_context(start_blocking_portal(name="mcp"))

    def close(self) -> None:
        """Returns when every connection that was told to close has done so."""
        self._running.close()


class Connection:
    """Connects in the background. It is never reopened: once it has `ended`, make another."""

    def __init__(
        self, loop: Loop, endpoint: Endpoint, seconds: float, changed: Callable[[], object]
    ) -> None:
        self.tools: list[RemoteTool] | None = None
        self.error = ""
        self.ended = False
        # Set once it has connected, or failed to.
        self.settled = threading.Event()
        # How long it may take to connect, and to answer a check.
        self.seconds = seconds
        self._portal, self._endpoint, self._changed = loop.portal, endpoint, changed
        self._http_status = 200
        self._client: Client | None = None
        self._calls = 0
        self._wanted = self._portal.call(anyio.Event)
        self._task = self._portal.start_task_soon(self._run)

    def call(self, tool: str, arguments: dict[str, Any], seconds: float) -> Result:
        """Never repeated, since it may have taken effect. Raises Refusal or TimeoutError."""
        if self._client is None:
            raise Refusal(NOT_CONNECTED)
        return _read(self._portal.call(self._call, self._client, tool, arguments, seconds))

    def check(self) -> None:
        """Ask for the tools again, which also shows whether it still answers."""
        self._portal.start_task_soon(lambda: self._wanted.set())

    def close(self) -> None:
        self._task.cancel()

    async def _run(self) -> None:
        with tempfile.TemporaryFile("w+") as complaints:
            try:
                await self._hold(cast(TextIO, complaints))
            except Exception as error:  # noqa: BLE001  # Boundary: an outside server.
                # What it wrote after connecting may hold chat text.
                said = _last_line(complaints) if self.tools is None else ""
                self.error = _tidy(f"{self._cause(error)}{said}", self._endpoint)
            finally:
                self._client, self.ended = None, True
                self._tell()

    async def _hold(self, complaints: TextIO) -> None:
        us = Implementation(name="qunyou", version=__version__)
        transport = self._watched(_transport(self._endpoint, complaints, self._saw))
        with anyio.fail_after(self.seconds) as connecting:
            async with Client(transport, client_info=us, cache=None) as client:
                self.tools, self._client = await _list_tools(client), client
                connecting.deadline = math.inf
                self._tell()
                while True:
                    await self._wanted.wait()
                    self._wanted = anyio.Event()
                    await self._look_again(client)
                    complaints.truncate(complaints.seek(0))

    async def _look_again(self, client: Client) -> None:
        with anyio.move_on_after(self.seconds):
            before, self.tools = self.tools, await _list_tools(client)
            if self.tools != before:
                self._changed()
            return
        if not self._calls:  # A server that does one thing at a time may only be busy.
            raise TimeoutError

    async def _call(
        self, client: Client, tool: str, arguments: dict[str, Any], seconds: float
    ) -> CallToolResult:
        self._calls += 1
        try:
            with anyio.fail_after(seconds):
                return await client.call_tool(tool, arguments)
        except (TimeoutError, RequestTimeoutError):
            self._wanted.set()
            raise TimeoutError from None
        except ConnectionClosedError:
            self._wanted.set()
            raise Refusal("MCP 服务器断开了，不确定这一步做了没有。") from None
        except (MCPError, RuntimeError, ValueError) as error:  # The last two: a malformed result.
            self._wanted.set()
            raise Refusal(_tidy(str(error), self._endpoint)) from None
        finally:
            self._calls -= 1

    @asynccontextmanager
    async def _watched(self, transport: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
        """The SDK would mention a server's end only at the next call."""
        sender, receiver = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    await sender.send(message)
            self._wanted.set()

        async with transport as (incoming, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(relay)
            yield receiver, outgoing
            tasks.cancel_scope.cancel()

    async def _saw(self, response: httpx2.Response) -> None:
        self._http_status = response.status_code  # The SDK's errors leave it out.

    def _tell(self) -> None:
        self._changed()
        self.settled.set()

    def _cause(self, error: BaseException) -> str:
        while inner := error.exceptions[0] if isinstance(error, ExceptionGroup) else None:
            error = inner
        if isinstance(error, TimeoutError | httpx2.TimeoutException):
            return f"it gave no answer within {self.seconds:g} s"
        if isinstance(error, ConnectionClosedError):
            return "it closed the connection"
        if isinstance(error, httpx2.HTTPStatusError | MCPError) and self._http_status >= 400:
            return f"it answered HTTP {self._http_status}"
        if isinstance(error, httpx2.TransportError):
            return f"it can't be reached ({type(error).__name__})"
        if isinstance(error, OSError):
            program, gap, _ = self._endpoint.command.partition(" ")
            hint = ". Its arguments go under `args`" if gap else ""
            why = error.strerror if self._endpoint.cwd.is_dir() else "its `cwd` is no folder"
            return f"can't start {program}: {why}{hint}"
        return str(error) or type(error).__name__


@asynccontextmanager
async def _transport(
    endpoint: Endpoint, complaints: TextIO, saw: Callable[[httpx2.Response], object]
) -> AsyncIterator[Any]:
    def http_client(*_: object, **__: object) -> httpx2.AsyncClient:
        local = is_loopback(urlsplit(endpoint.url).hostname or "")
        # The deadlines are ours; an event stream may be idle for as long as it likes.
        return httpx2.AsyncClient(
            headers=endpoint.headers,
            timeout=None,
            trust_env=not local,
            event_hooks={"response": [saw]},
        )

    if endpoint.transport == "stdio":
        program = StdioServerParameters(
            command=endpoint.command, args=endpoint.args, env=endpoint.env, cwd=endpoint.cwd
        )
        async with stdio_client(program, complaints) as streams:
            yield streams
    elif endpoint.transport == "sse":
        async with sse_client(endpoint.url, httpx_client_factory=http_client) as streams:
            yield streams
    else:
        async with (
            http_client() as http,
            streamable_http_client(endpoint.url, http_client=http) as streams,
        ):
            yield streams


async def _list_tools(client: Client) -> list[RemoteTool]:
    found, cursor = {}, None
    for _ in range(MOST_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            about = tool.description or tool.title or tool.name
            found[tool.name] = RemoteTool(
                name=tool.name, description=about, parameters=tool.input_schema
            )
        if not (cursor := page.next_cursor):
            break
    return [found[name] for name in sorted(found)]  # One order, for the providers' caches.


def _read(result: CallToolResult) -> Result:
    lines, images = [], []
    for part in result.content:
        inner = getattr(part, "resource", part)
        lines.append(str(getattr(inner, "text", getattr(inner, "uri", f"[{part.type}]"))))
        if isinstance(part, ImageContent):
            with suppress(ValueError):
                images.append(base64.b64decode(part.data))
    text = "\n".join(lines)
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    if result.is_error:
        raise Refusal(text or "工具出错了。")
    return Result(text, images)


def _last_line(file: IO[str]) -> str:
    size = os.lseek(file.fileno(), 0, os.SEEK_END)
    os.lseek(file.fileno(), max(size - COMPLAINT_BYTES, 0), os.SEEK_SET)
    lines = os.read(file.fileno(), COMPLAINT_BYTES).decode(errors="replace").strip().splitlines()
    return f"; its last words: {lines[-1]}" if lines else ""


def _tidy(text: str, endpoint: Endpoint) -> str:
    """Some services keep the key in the address."""
    text = text.replace(endpoint.url, "its address") if endpoint.url else text
    return " ".join(mask_secrets(text).split())[:LONGEST_ERROR]
