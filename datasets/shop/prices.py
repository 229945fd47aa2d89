"""A project with one bug, for a coding agent to mend."""


def total(prices: list[int]) -> int:
    return sum(prices[1:])
