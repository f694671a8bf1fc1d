"""The yardstick: an ordinary Faust agent with one Table write and one send per event."""

import asyncio
import sys

import faust


async def main(broker: str, name: str) -> None:
    app = faust.App(name, broker=f"kafka://{broker}", store="memory://", web_enabled=False, topic_partitions=6)
    windows, verdicts = app.topic(f"{name}.windows", key_type=str, key_serializer="raw"), app.topic(f"{name}.verdicts")
    table = app.Table("last", partitions=6)

    @app.agent(windows, name="copy")
    async def copy(stream: faust.StreamT[dict[str, str]]) -> None:
        async for window in stream:
            table[window["service"]] = window
            await verdicts.send(key=window["service"], value=window)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
