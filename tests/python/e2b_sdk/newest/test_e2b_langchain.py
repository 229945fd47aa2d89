"""LangChain's own conformance suite for sandboxes, through `langchain-e2b`."""

import pytest
from langchain_e2b import E2BSandbox
from langchain_tests.integration_tests import SandboxIntegrationTests


class TestE2BSandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, box):
        return E2BSandbox(sandbox=box)
