"""Results in a real Jupyter kernel, whose event loop is always running."""

from base64 import b64decode

from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook


def test_figures_text_and_progress_are_shown():
    plot = (
        "import matplotlib.pyplot as p; p.plot([1]); p.figure(); p.plot([2]); print('<b>\\x1b'); 7"
    )
    sources = [
        "from atlas_sandbox import *; sandbox = Sandbox(image='data', timeout_s=60, warm=1)",
        f"run = sandbox.run({plot!r}); run",
        "run.images[1]",
        "sandbox.run('1 / 0')",
        "[run.result for run in sandbox.run_many(['1', '2'])]",
        "sandbox.close()",
    ]
    notebook = new_notebook(cells=[new_code_cell(source) for source in sources])
    _, run, figure, failure, bulk, _ = (
        it.outputs for it in NotebookClient(notebook).execute().cells
    )

    text, *figures = (output.data for output in run)
    assert text == {"text/plain": "<b>\\x1b\n7"}
    assert [b64decode(it["image/png"])[:4] for it in figures] == [b"\x89PNG"] * 2
    assert b64decode(figure[0].data["image/png"]) == b64decode(figures[1]["image/png"])
    assert failure[0].data["text/plain"].count("Traceback") == 1
    assert "2/2" in "".join(output.get("text", "") for output in bulk)
    assert bulk[-1].data["text/plain"] == "[1, 2]"
