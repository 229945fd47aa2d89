"""Solves MiniWoB++ tasks from their snapshots, with the function tools alone.

The arguments are the server's command line, and standard input has the address of a task, with {}
for its name. Prints the names of the tasks that it tried.
"""

import asyncio
import json
import os
import re
import sys

from mcp import Client, StdioServerParameters

SOLVERS = {}


def solves(*tasks):
    return lambda solver: SOLVERS.update(dict.fromkeys(tasks, solver))


class Page:
    def __init__(self, client):
        self.client, self.text = client, ""

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(f"browser_{tool}", arguments)
        assert not result.is_error, (tool, arguments, result.content[0].text, self.text)
        self.text = result.content[0].text.split("\n\n", 1)[1]

    def read(self, pattern):
        found = re.search(pattern, self.text)
        assert found, (pattern, self.text)
        return found[1] if len(found.groups()) == 1 else found.groups()

    def quoted(self):
        """What the task has in quotes."""
        return re.findall(r'"(.*?)"', self.text.splitlines()[0])

    def refs(self, role, name=None):
        named = f' "{re.escape(name)}"' if name else r"\b"
        return re.findall(rf"\[(e\d+) {role}{named}", self.text)

    async def click(self, role, name=None, nth=0):
        await self.call("click", ref=self.refs(role, name)[nth])

    async def submit(self, *texts):
        """Fills the fields in turn, and presses the last button."""
        fields = self.refs("(?:textbox|password|date|time|number)")
        for ref, text in zip(fields, texts, strict=False):
            await self.call("type", ref=ref, text=str(text))
        await self.click("button", nth=-1)


@solves("click-test")
async def only_button(page):
    await page.click("button")


@solves("click-test-2", "click-button-sequence")
async def buttons_in_turn(page):
    for name in re.findall("ONE|TWO", page.text.splitlines()[0]):
        await page.click("button", name)


@solves("click-button", "unicode-test", "click-link")
async def named(page):
    await page.click("(?:button|clickable)", page.quoted()[0])


@solves("click-dialog", "click-dialog-2")
async def dialog(page):
    await page.click("button", page.quoted()[0].replace("x", "Close"))


@solves("click-checkboxes", "click-checkboxes-large", "click-checkboxes-transfer", "click-option")
async def tick(page):
    for name in page.read("Select (.*) and click").split(", "):
        if name != "nothing":
            await page.click("(?:checkbox|radio)", name)
    await page.submit()


@solves("choose-list", "click-scroll-list")
async def choose(page):
    options = page.read("Select (.*) from the").split(", ")
    await page.call("select", ref=page.refs("select")[0], options=options)
    await page.submit()


@solves("click-tab")
async def tab(page):
    await page.click("link", page.read(r"on (Tab #\d)"))


@solves("click-tab-2", "click-collapsible-2")
async def link_in_a_section(page):
    name, sections = page.quoted()[0], page.refs("tab")
    while not page.refs("clickable", name):
        await page.call("click", ref=sections.pop(0))
    await page.click("clickable", name)


@solves("click-collapsible")
async def expand(page):
    await page.click("tab")
    await page.submit()


@solves("focus-text", "focus-text-2")
async def focus(page):
    await page.click("textbox", nth=int(page.read(r"into the (\d?)") or 1) - 1)


@solves("enter-text", "enter-text-dynamic", "login-user")
async def enter(page):
    await page.submit(*page.quoted())


@solves("enter-password")
async def enter_twice(page):
    await page.submit(*page.quoted() * 2)


@solves("enter-text-2")
async def change_case(page):
    text = page.quoted()[0]
    await page.submit(text.upper() if "upper case" in page.text else text.lower())


@solves("enter-date")
async def date(page):
    month, day, year = page.read(r"(\d+)/(\d+)/(\d+)")
    await page.submit(f"{year}-{month}-{day}")


@solves("enter-time")
async def time(page):
    hour, minute, half = page.read(r"(\d+):(\d+) (.)M")
    await page.submit(f"{int(hour) % 12 + 12 * (half == 'P'):02}:{minute}")


@solves("choose-date-easy")
async def calendar(page):
    day = int(page.read(r"\d+/(\d+)/"))
    await page.click("textbox")
    await page.click("link", str(day))
    await page.click("button", "Submit")


@solves("copy-paste", "scroll-text")
async def copy(page):
    text = json.loads(page.read(r'textarea \S+ = (".*?")[ \]]'))
    await page.submit(text.split()[-1].strip(".,") if "last word" in page.text else text)


@solves("read-table", "read-table-2")
async def table(page):
    labels = re.findall(r"(?m)^(.*):$", page.text) or [page.read("value of (.*) into")]
    await page.submit(*[page.read(rf"{label} \| (.*) \|") for label in labels])


@solves("find-word")
async def word(page):
    words = page.text.splitlines()[1].split()
    await page.submit(words[int(page.read(r"the (\d+)")) - 1].strip(".,"))


@solves("simple-arithmetic")
async def arithmetic(page):
    left, sign, right = page.read(r"(\d+) (.) (\d+) =")
    left, right = int(left), int(right)
    await page.submit({"+": left + right, "-": left - right, "x": left * right}[sign])


@solves("simple-algebra")
async def algebra(page):
    left, sign, right, total = page.read(r"(\w+) ([-+]) (\w+) = (-?\d+)")

    def holds(x):
        first, second = (int(term.replace("x", str(x))) for term in (left, right))
        return first + int(f"{sign}1") * second == int(total)

    await page.submit(next(filter(holds, range(-999, 999))))


@solves("guess-number")
async def guess(page):
    for number in range(10):
        await page.submit(number)
        if "higher" not in page.text:
            break


@solves("odd-or-even")
async def parity(page):
    for row, number in enumerate(re.findall(r"(?m)^-?\d+$", page.text)):
        await page.click("button", "Odd" if int(number) % 2 else "Even", row)
    await page.submit()


@solves("use-spinner")
async def spinner(page):
    target = int(page.read(r"Select (-?\d+)"))
    for _ in range(abs(target)):
        await page.click("button", nth=0 if target > 0 else 1)
    await page.submit()


@solves("use-autocomplete")
async def autocomplete(page):
    start, end = [*page.quoted(), ""][:2]
    await page.call("type", ref=page.refs("textbox")[0], text=start)
    await page.call("wait", text=f'clickable "{start}')
    await page.call("click", ref=page.read(rf'\[(e\d+) clickable "(?={start})[^"]*{end}"'))
    await page.click("button", "Submit")


@solves("multi-orderings")
async def search_form(page):
    values = page.read(r"for (.*) movies directed by (.*) from year (\d+)")
    for label, value in zip(["Genre", "Director", "Year"], values, strict=True):
        await page.call("type", ref=page.read(rf"{label} \| \[(e\d+)"), text=value)
    await page.click("clickable", "Submit")


@solves("phone-book")
async def phone_book(page):
    name, detail = page.read(r"Find (\w+) .* their (\w+)")
    while f"# {name}\n" not in page.text:
        await page.click("link", ">")
    await page.call("click", ref=page.read(rf"{detail.title()}: \[(e\d+)"))


@solves("email-inbox-delete", "email-inbox-important")
async def inbox(page):
    sender, icon = page.read(r"by (\w+) and click the (\w+)")
    await page.call("click", ref=page.read(rf"(?s)\n{sender}\n.*?\[(e\d+) clickable class={icon}"))


async def main():
    address = sys.stdin.read()
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with Client(server) as client:
        page = Page(client)
        for task, solver in SOLVERS.items():
            await page.call("navigate", url=address.format(task))
            await solver(page)
            print(task)


asyncio.run(main())
