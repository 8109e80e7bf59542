"""An ordinary program on the OpenAI Agents SDK. Each argument is a task of one session."""

import subprocess
import sys

from agents import Agent, Runner, SQLiteSession, function_tool


@function_tool
def bash(command: str) -> str:
    """Run a shell command."""
    return subprocess.check_output(command, shell=True, text=True)


agent = Agent(name="Clerk", instructions="You look things up in files.", tools=[bash])
session = SQLiteSession("only")
for task in sys.argv[1:]:
    print(Runner.run_sync(agent, task, session=session).final_output)
