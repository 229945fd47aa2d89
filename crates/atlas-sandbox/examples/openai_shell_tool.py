"""An OpenAI agent whose shell is a workspace: python openai_shell_tool.py "TASK"."""

import asyncio
import sys

from agents import (
    Agent,
    Runner,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
)

from atlas_sandbox import AsyncSandbox


async def main(task: str) -> None:
    async with AsyncSandbox() as sandbox, sandbox.workspace() as workspace:

        async def execute(request: ShellCommandRequest) -> ShellResult:
            action, outputs = request.data.action, []
            timeout_s = action.timeout_ms / 1000 if action.timeout_ms else None
            for command in action.commands:
                done = await workspace.exec(command, timeout_s=timeout_s)
                outcome = ShellCallOutcome("timeout" if done.timed_out else "exit", done.exit_code)
                outputs.append(ShellCommandOutput(done.stdout, done.stderr, outcome, command))
            return ShellResult(outputs, action.max_output_length)

        agent = Agent(name="Engineer", tools=[ShellTool(executor=execute)])
        print((await Runner.run(agent, task)).final_output)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
