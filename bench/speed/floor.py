"""usage: floor.py SOCKET DATABASE

The least that a durable relay in Python can do: one SQLite insert, on disk before the answer, then a write to whoever
listens. Like xmsg it commits once for each turn of the event loop. It knows no senders, states or receipts.
"""

import asyncio
import json
import sqlite3
import sys


async def main(path, file):
    database = sqlite3.connect(file)
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE messages (text TEXT)")
    listeners, batch = {}, None

    def commit():
        nonlocal batch
        database.commit()
        batch.set_result(None)
        batch = None

    async def serve(reader, writer):
        nonlocal batch
        while line := await reader.readline():
            frame = json.loads(line)
            if frame["action"] == "listen":
                listeners[frame["name"]] = writer
            else:
                database.execute("INSERT INTO messages VALUES (?)", [frame["text"]])
                if not batch:
                    batch = asyncio.get_running_loop().create_future()
                    asyncio.get_running_loop().call_soon(commit)
                await batch
                listeners[frame["to"]].write(line)
            writer.write(b'{"status":"ok"}\n')

    await (await asyncio.start_unix_server(serve, path)).serve_forever()


asyncio.run(main(*sys.argv[1:]))
