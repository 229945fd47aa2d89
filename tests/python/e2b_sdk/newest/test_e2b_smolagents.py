"""A smolagents `CodeAgent`, with a scripted model over real HTTP."""

from smolagents import CodeAgent, OpenAIModel, tool

from scripted_model import scripted_chat

STEPS = [
    "import pandas as pd\nframe = pd.DataFrame({'n': [1, 2, 3]})\nprint(frame.m)",
    "total = int(frame.n.sum())\nprint('total', total)",
    "final_answer({'total': double(total), 'padding': 'x' * 100_000})",
]


@tool
def double(number: int) -> int:
    """Doubles a number.

    Args:
        number: The number.
    """
    return 2 * number


def test_an_agent_finishes_its_task():
    with scripted_chat([f"<code>{step}</code>" for step in STEPS]) as (url, heard):
        model = OpenAIModel("scripted", api_base=url, api_key="none")
        with CodeAgent([double], model, executor_type="e2b", verbosity_level=-1) as agent:
            assert agent.run("Add them up.") == {"total": 12, "padding": "x" * 100_000}
    assert "AttributeError" in heard[1] and "total 6" in heard[2]
