"""pydantic-ai's own conformance suite for workspaces, through its E2B backend."""

import pytest
from e2b import Sandbox
from pydantic_ai.workspaces import SupportsRealpath, WorkspaceRef
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite
from pydantic_ai_harness.e2b_sandbox import E2BSandboxBackend


class TestE2BSandboxBackend(WorkspaceBackendSuite):
    @pytest.mark.xfail(raises=AssertionError, strict=True)
    async def test_native_realpath_keeps_the_working_dir_and_missing_names(self, backend):
        """The suite skips this rule, whatever the server: the E2B backend has no such method."""
        assert isinstance(backend, SupportsRealpath)

    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def backend(self, box):
        return E2BSandboxBackend(ref=WorkspaceRef(provider="e2b", id=box.sandbox_id))

    @pytest.fixture
    def fresh_backend(self):
        made = []

        def make():
            made.append(E2BSandboxBackend())
            return made[-1]

        yield make
        for backend in made:
            if backend.ref:
                Sandbox.kill(backend.ref.id)

    @pytest.fixture
    def attach_backend(self):
        return lambda ref: E2BSandboxBackend(ref=ref)

    @pytest.fixture
    def destroy_environment(self):
        async def destroy(backend):
            await (await backend.get_sandbox()).kill()

        return destroy
