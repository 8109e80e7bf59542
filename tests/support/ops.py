"""Looking at a running proxy as its operator does."""

import asyncio
import json

from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from support.chat import DONE, event
from support.dialogue import user
from support.rig import Answer

HELLO = {"model": "gpt-5.1", "messages": [user("Hello")]}


def address(rig, path="/"):
    return URL(str(rig.client.base_url)).join(URL(path))


async def send(rig, path, body=None, **headers):
    """A GET, or a POST of `body`, with no headers of a client's but those given."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    method = "GET" if body is None else "POST"
    async with rig.http.request(method, address(rig, path), data=data, headers=headers) as response:
        return Answer(response.status, response.headers, await response.read())


async def hello(rig, **headers):
    return await send(rig, "/v1/chat/completions", HELLO, **headers)


async def figures(rig):
    """Every sample of /metrics, by its name less the prefix, and its label's value if any."""
    text = (await send(rig, "/metrics", connection="close")).raw.decode()
    return {
        " ".join([sample.name.removeprefix("ecoclaw_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


async def until(condition):
    """Wait for a function, which may be a coroutine's, to return something true."""
    async with asyncio.timeout(20):
        while not (await found if asyncio.iscoroutine(found := condition()) else found):  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def has_figure(rig, name, value):
    return (await figures(rig))[name] == value


class HeldStream:
    """A reply whose first word has reached the client, and whose end waits for `finish`."""

    @classmethod
    async def open(cls, rig):
        held = cls()
        held._released = asyncio.Event()
        rig.upstream.will(held._events())
        held.stream = await rig.client.chat.completions.create(**HELLO, stream=True)
        assert (await anext(held.stream)).choices[0].delta.content == "First"
        return held

    async def _events(self):
        yield event({"role": "assistant", "content": "First"})
        await self._released.wait()
        yield event({"content": " and last"}) + event({}, "stop") + DONE

    async def finish(self):
        self._released.set()
        choices = [chunk.choices[0] async for chunk in self.stream]
        assert choices[0].delta.content == " and last"
        assert choices[-1].finish_reason == "stop"
