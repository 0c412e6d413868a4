"""fastmcp-proxy.py PORT COMMAND serves a stdio server over HTTP, as FastMCP's manual has it."""

import asyncio
import sys

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy


async def serve(port, command):
    # A client that is connected already is kept for all calls, which is FastMCP's fastest way.
    async with Client(StdioTransport(command, [])) as client:
        await create_proxy(client).run_http_async(
            show_banner=False,
            host="127.0.0.1",
            port=port,
            log_level="warning",
            json_response=True,
        )


asyncio.run(serve(int(sys.argv[1]), sys.argv[2]))
