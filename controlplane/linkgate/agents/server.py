"""The MCP server. Each call has its own connection, so a lost one costs at most that call."""

import json
from typing import Any

import anyio
import psycopg
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from linkgate.agents.desk import Desk, Json
from linkgate.agents.skill import instructions
from linkgate.agents.tools import Tool, tools_for
from linkgate.database import connect, explain_error
from linkgate.database.tables import GuardedTable
from linkgate.errors import BadInput, LinkgateError
from linkgate.lifecycle.releases import this_release

_UNSURE = "The claim may or may not have reached the gate. It is safe to submit it again."


def serve(dsn: str | None, table: GuardedTable, matcher: str) -> None:
    """On standard input and output, until the client closes them."""
    tools = tools_for(table)

    def answer(name: str, arguments: Json) -> Json:
        tools[name].check(arguments)
        with connect(dsn) as connection:
            try:
                found: Json = getattr(Desk(connection, table, matcher), name)(**arguments)
            except psycopg.DataError as error:
                if error.sqlstate:
                    raise explain_error(error) from None
                raise BadInput(f"{error}. Take them out, and call again.") from None
            except psycopg.Error as error:
                if connection.broken and tools[name].writes:
                    raise LinkgateError(f"{explain_error(error)}\n{_UNSURE}") from None
                raise explain_error(error) from None
        return found

    async def list_tools(context: Any, parameters: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(name, tool) for name, tool in tools.items()])

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in tools:
            raise MCPError(types.INVALID_PARAMS, f"No such tool. The tools are {', '.join(tools)}.")
        try:
            found = await anyio.to_thread.run_sync(
                answer, call.name, call.arguments or {}, abandon_on_cancel=True, limiter=connections
            )
        except LinkgateError as error:
            return types.CallToolResult(content=[_text(str(error))], is_error=True)
        text = _text(json.dumps(found, ensure_ascii=False))
        return types.CallToolResult(content=[text], structured_content=found)

    connections = anyio.CapacityLimiter(4)
    server = Server(
        "linkgate",
        version=this_release(),
        instructions=instructions(),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )

    async def run() -> None:
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())

    anyio.run(run)


def _listed(name: str, tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=not tool.writes, destructive_hint=False, open_world_hint=False
    )
    return types.Tool(
        name=name, description=tool.description, input_schema=tool.schema, annotations=hints
    )


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text)
