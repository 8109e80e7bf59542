"""An agent on the real `openai` SDK, whose every step a test dictates."""

import copy
import itertools

from ecoclaw.demo.tools import TOOLS
from support import samples
from support.dialogue import calls, result, says, system, user
from support.upstream import CONVERSATION

MODEL = "gpt-5.1"
SYSTEM = "You are a careful engineer. Look before you edit."

_names = itertools.count(1)


class Agent:
    """Holds a history, as a client does. `options` go with each of its requests."""

    def __init__(self, rig, instructions=SYSTEM, **options):
        self.rig = rig
        self.name = f"agent-{next(_names)}"
        self.options = {"model": MODEL, "tools": TOOLS, **options}
        self.messages = [system(instructions)]
        self.trailing = []  # sent after the history, but no part of it
        self.headers = {}  # of the last reply
        self.chunks = []  # of the last reply, if it was streamed
        self.usage = None

    def hears(self, content):
        self.messages.append(user(content))

    async def gets(self, *replies, **options):
        """Send the history, which the model answers with `replies`. Returns what was received."""
        self.rig.upstream.will(*replies)
        options = {key: value for key, value in (self.options | options).items() if value}
        options["extra_headers"] = {CONVERSATION: self.name, **options.get("extra_headers", {})}
        response = await self.rig.client.chat.completions.with_raw_response.create(
            messages=self.messages + self.trailing, **options
        )
        self.headers = response.headers
        if options.get("stream"):
            self.chunks = [chunk.to_dict() async for chunk in response.parse()]
            self.usage = self.chunks[-1].get("usage")
            message = assemble(self.chunks)
        else:
            completion = response.parse().to_dict()
            self.usage = completion.get("usage")
            message = completion["choices"][0]["message"]
        self.messages.append(message)
        return message

    async def asks(self, content, answer="Done."):
        self.hears(content)
        return await self.gets(says(answer))

    async def runs(self, call, output):
        """The model makes a call. Its result goes out with the next request."""
        await self.gets(calls(call))
        self.messages.append(result(call, output))

    async def shows(self, call, output):
        """Run a call, and return its result as the model is then shown it."""
        if self.messages[-1]["role"] in ("system", "assistant"):
            self.hears("Have a look at this for me.")
        await self.runs(call, output)
        await self.gets(says("I have looked."))
        return self.rig.upstream.last.result_of(call)

    async def replays(self, messages):
        for message in copy.deepcopy(messages):
            if message["role"] == "assistant":
                await self.gets(message)
            else:
                self.messages.append(message)

    async def does(self, *names):
        """Work through sample tasks. The proxy may evict the earlier ones meanwhile."""
        with self.rig.upstream.checkpoints():
            for name in names:
                await self.replays(samples.task(name))

    def fork(self, keep=None):
        """Another client with a copy of this one's first `keep` messages."""
        twin = Agent(self.rig, **self.options)
        twin.messages = copy.deepcopy(self.messages[:keep])
        if keep is None:
            prompts = self.rig.upstream.prompts
            prompts[twin.name] = prompts.get(self.name, [])
        return twin


def assemble(chunks):
    """The message in a stream, read as strictly as any client would."""
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    finishes = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")]
    assert len({chunk["id"] for chunk in chunks}) == 1
    message = says(None)
    for choice in choices:
        delta = dict(choice["delta"])
        delta.pop("role", None)
        for piece in map(copy.deepcopy, delta.pop("tool_calls", None) or ()):
            made, index = message.setdefault("tool_calls", []), piece.pop("index")
            assert index <= len(made), "a gap in the indexes of the calls"
            if index == len(made):
                made.append(piece)
            else:
                made[index]["function"]["arguments"] += piece["function"]["arguments"]
        for key, value in delta.items():
            if value is not None:
                message[key] = message[key] + value if message.get(key) else value
    assert finishes == ["tool_calls" if "tool_calls" in message else "stop"]
    return message
