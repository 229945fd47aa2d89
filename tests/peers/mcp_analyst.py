"""Does an analyst's job with the protocol's own client, in the current folder.

The argument is the program. The server is started as a desktop client would start it: from the
settings that the program prints, in another folder, and without our variables.
"""

import asyncio
import base64
import json
import subprocess
import sys
from pathlib import Path

import openpyxl
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

PROGRAM = sys.argv[1]
CITIES = {"Zürich": "チューリッヒ", "Besançon": "ブザンソン", "Málaga": "マラガ"}
DAYS = range(30)

# Sales are 40 + 3 for each degree, with an error that cancels out.
MAKE_SALES = f"""
import pandas as pd
rows = [(city, day, 40 + 3 * (day / 2 + 5 * n) + error)
        for n, city in enumerate({list(CITIES)}) for day in {DAYS} for error in (-4, 4)]
pd.DataFrame(rows, columns=["city", "day", "sales"]).to_parquet("sales.parquet")
"""

LOAD = """
import pandas as pd
sales = pd.read_parquet("data/sales.parquet")
sheets = pd.read_excel("data/cities.xlsx", sheet_name=None)
weather = pd.read_csv("data/météo.csv", sep=";", decimal=",", encoding="latin-1")
df = sales.merge(weather.rename(columns={"ville": "city", "jour": "day"})).merge(sheets["names"])
display(list(sheets))
df
"""

FIT = """
import statsmodels.formula.api as smf
fit = smf.ols("sales ~ température", df).fit()
fit.params.round(6).to_dict()
"""

DRAW = """
import matplotlib.pyplot as plt
import seaborn as sns
sns.set_theme()
ax = sns.scatterplot(df, x="température", y="sales", hue="都市")
ax.set(xlabel="気温 (℃)", ylabel="売上")
ax.set_title("気温と売上の関係", fontweight="bold")
plt.savefig("chart.png")
plt.close()
"""

REPORT = """
with pd.ExcelWriter("report.xlsx", engine="xlsxwriter") as book:
    df.groupby("都市").sales.mean().to_excel(book, sheet_name="平均")
    fit.params.to_excel(book, sheet_name="fit")
    book.sheets["fit"].insert_image("D2", "chart.png")
"""


def make_data():
    Path("data").mkdir()
    run = [PROGRAM, "run", "--image", "analysis", "--timeout", "60", "--out", "data"]
    subprocess.run([*run, "-c", MAKE_SALES], check=True)
    book = openpyxl.Workbook()
    book.active.title = "about"
    names = book.create_sheet("names")
    for row in [("city", "都市"), *CITIES.items()]:
        names.append(row)
    book.create_sheet("empty")
    book.save("data/cities.xlsx")


def add_weather():
    rows = [f"{city};{day};{day / 2 + 5 * n}" for n, city in enumerate(CITIES) for day in DAYS]
    text = "\r\n".join(["ville;jour;température", *rows]).replace(".", ",")
    Path("data/météo.csv").write_bytes(text.encode("latin-1"))


async def main():
    make_data()
    flags = ["mcp", "--print-config", "--file", "data", "--out", "out"]
    settings = json.loads(subprocess.check_output([PROGRAM, *flags]))["mcpServers"]["atlas-sandbox"]
    server = StdioServerParameters(**settings, cwd="/")
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()

        async def run(code):
            result = await client.call_tool("run_python", {"code": code, "session": "sales"})
            view = json.loads(result.content[0].text)
            assert not result.is_error and "stderr" not in view, view
            return view, result.content[1:]

        description = (await client.list_tools()).tools[0].description
        assert "seaborn" in description and "sales.parquet" in description
        await run("1")
        add_weather()
        loaded, _ = await run(LOAD)
        assert loaded["stdout"] == "['about', 'names', 'empty']\n"
        assert "Zürich" in loaded["text"] and "[180 rows x 5 columns]" in loaded["text"]
        assert (await run(FIT))[0]["result"] == {"Intercept": 40, "température": 3}
        _, (chart, _) = await run(DRAW)
        assert base64.b64decode(chart.data).startswith(b"\x89PNG")

        report, (link,) = await run(REPORT)
        path = Path("out/report.xlsx").resolve()
        assert report["saved"] == [str(path)]
        listed = (await client.list_resources()).resources
        assert [resource.name for resource in listed] == ["chart.png", "report.xlsx"]
        (contents,) = (await client.read_resource(link.uri)).contents
        assert base64.b64decode(contents.blob) == path.read_bytes()

    book = openpyxl.load_workbook(path)
    assert book.sheetnames == ["平均", "fit"]
    means = dict(list(book["平均"].values)[1:])
    assert means == {"チューリッヒ": 61.75, "ブザンソン": 76.75, "マラガ": 91.75}, means


asyncio.run(main())
