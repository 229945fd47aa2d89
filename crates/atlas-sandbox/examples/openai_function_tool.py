"""An OpenAI agent that computes in a session: python openai_function_tool.py "QUESTION"."""

import asyncio
import sys

from agents import Agent, Runner, function_tool

from atlas_sandbox import AsyncSandbox


async def main(question: str) -> None:
    async with AsyncSandbox() as sandbox, sandbox.session(mode="notebook") as session:

        @function_tool
        async def run_python(code: str) -> str:
            """Run Python, as in a notebook's cell. Variables are kept. There is no network."""
            run = await session.run(code)
            return "\n".join(
                filter(None, [run.stdout, run.stderr, run.text, run.error, *run.notes])
            )

        agent = Agent(name="Analyst", instructions="Compute, and never guess.", tools=[run_python])
        print((await Runner.run(agent, question)).final_output)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
