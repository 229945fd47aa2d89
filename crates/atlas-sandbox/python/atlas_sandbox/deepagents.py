"""A workspace as the backend of a LangChain deep agent. It needs the extra `deepagents`.

with Sandbox() as sandbox, sandbox.workspace() as workspace:
    agent = create_deep_agent(model, backend=create_backend(workspace))
"""

import uuid

from deepagents.backends import CompositeBackend
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from . import InvalidRequestError, Workspace

__all__ = ["AtlasBackend", "create_backend"]

_ERRORS: dict[type[Exception], str] = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
}


def _error(error: Exception) -> str:
    return _ERRORS.get(type(error), str(error))


def create_backend(workspace: Workspace) -> CompositeBackend:
    """The backend for an agent. The workspace stays yours to close."""
    # An agent puts long results and old messages away in files, by default in the read-only root.
    return CompositeBackend(AtlasBackend(workspace), routes={}, artifacts_root="/tmp")


class AtlasBackend(BaseSandbox):
    """The default of a `CompositeBackend` of your own, whose `artifacts_root` must be writable."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # The workspace's own id would let a reader of a trace use it.
        self._id = f"atlas-{uuid.uuid4()}"

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            # Both streams are wanted as one, in the order that they were written.
            done = self._workspace.exec(f"exec 2>&1; {command}", timeout_s=timeout or None)
        except InvalidRequestError as error:
            # The command and its timeout are the model's, so it can mend them.
            return ExecuteResponse(f"The command was not run: {error}", exit_code=1)
        timed_out = ["The command timed out, and was killed."] if done.timed_out else []
        output = "\n".join([done.stdout + done.stderr, *timed_out, *done.notes])
        return ExecuteResponse(output, done.exit_code, truncated=done.omitted_bytes > 0)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, error="invalid_path")
        try:
            self._workspace.write(path, content)
        except (OSError, InvalidRequestError) as error:
            return FileUploadResponse(path, error=_error(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self._workspace.read(path))
        except (OSError, InvalidRequestError) as error:
            return FileDownloadResponse(path, error=_error(error))
