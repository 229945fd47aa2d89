"""An ordinary program for E2B, which knows nothing of where it runs."""

import asyncio

from e2b import AsyncSandbox, Sandbox
from e2b_code_interpreter import AsyncSandbox as AsyncInterpreter
from e2b_code_interpreter import Sandbox as Interpreter

with Sandbox.create() as sandbox:
    sandbox.files.write("names.txt", "b\na\n")
    print(sandbox.commands.run("sort names.txt | paste -s -d ,").stdout, end="")

with Interpreter.create() as sandbox:
    sandbox.run_code("x = 6")
    print(sandbox.run_code("x * 7").text)


async def main():
    async with await AsyncSandbox.create() as sandbox:
        runs = [sandbox.commands.run(f"echo {n} > {n}.txt") for n in range(3)]
        await asyncio.gather(*runs)
        print([entry.name for entry in await sandbox.files.list(".")])
    async with await AsyncInterpreter.create() as sandbox:
        context = await sandbox.create_code_context(cwd="/tmp")
        print((await sandbox.run_code("import os; os.getcwd()", context=context)).text)


asyncio.run(main())
