"""mcp-memory-service 12.4.0 lowers its tags, so the tag of `ann` reads and erases that of `Ann`.

It needs no recallcheck. Run it with the Python of the environment that has the server.
"""

import asyncio
import json
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


class Embeddings(BaseHTTPRequestHandler):
    """One vector for every text, so that no model is needed."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        count = len(texts) if isinstance(texts, list) else 1
        data = [{"index": index, "embedding": [1.0] * 8} for index in range(count)]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())


async def main(folder, port):
    env = {
        "MCP_MEMORY_BASE_DIR": folder,
        "MCP_EXTERNAL_EMBEDDING_URL": f"http://127.0.0.1:{port}/v1/embeddings",
        "MCP_MDNS_ENABLED": "false",
        "MCP_MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
        "MCP_QUALITY_SYSTEM_ENABLED": "false",
    }
    program = str(Path(sys.executable).with_name("memory"))
    server = StdioServerParameters(command=program, args=["server"], env=env)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def finds(tag):
            found = await session.call_tool("memory_search", {"query": "code", "tags": [tag]})
            return "K5KJR57L" in str(found.content)

        fact = {"content": "My router code is K5KJR57L", "metadata": {"tags": ["user:Ann"]}}
        await session.call_tool("memory_store", fact)
        print("Ann finds her fact:", await finds("user:Ann"))
        print("bob finds it:", await finds("user:bob"))
        print("ann finds it:", await finds("user:ann"))
        await session.call_tool("memory_delete", {"tags": ["user:ann"]})
        print("Ann finds it once ann is erased:", await finds("user:Ann"))


if __name__ == "__main__":
    embeddings = HTTPServer(("127.0.0.1", 0), Embeddings)
    threading.Thread(target=embeddings.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(folder, embeddings.server_port))
