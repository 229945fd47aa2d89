"""These tests run the product on real engines, each in a box. `cargo xtask engines` starts them."""

from contextlib import ExitStack

import pytest

import engines


@pytest.fixture(scope="session")
def engine_of():
    """Starts each kind of engine once, and builds the default image on it."""
    started = {}
    with ExitStack() as boxes:

        def engine_of(kind):
            if kind not in started:
                started[kind] = boxes.enter_context(engines.started(kind))
                built = started[kind].atlas("image", "python")
                assert built.returncode == 0, built.stderr
            return started[kind]

        yield engine_of
