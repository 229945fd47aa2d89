"""Sites on loopback for code: one that is allowed, two with a secret, and one that is not."""

import asyncio
import contextlib
import secrets
import tempfile
from types import SimpleNamespace

from certificates import make_certificates

KEY = secrets.token_hex(16)


async def answer(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        path, key = head.split()[1], head.partition("Key: ")[2].split()[0]
        body = f"{path} {key} {key == KEY}"
        if path == "/hang":
            await reader.read()
        elif path != "/reset":
            size = len(body) + (path == "/cut")
            writer.write(f"HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n{body}".encode())


@contextlib.asynccontextmanager
async def started():
    strays = []
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.chdir(folder):
            tls = make_certificates()
        kinds = [(answer, None), (answer, None), (answer, tls), (lambda *_: strays.append(1), None)]
        servers = [await asyncio.start_server(it, "127.0.0.1", 0, ssl=ssl) for it, ssl in kinds]
        plain, secret, secret_tls, refused = (it.sockets[0].getsockname()[1] for it in servers)
        yield SimpleNamespace(
            plain=f"http://host.sandbox.internal:{plain}",
            secret=f"http://host.sandbox.internal:{secret}",
            secret_tls=f"https://host.sandbox.internal:{secret_tls}",
            refused=f"http://host.sandbox.internal:{refused}",
            flags=[
                f"--allow=127.0.0.1:{plain}",
                *(f"--secret=KEY@127.0.0.1:{port}" for port in (secret, secret_tls)),
            ],
            variables={"KEY": KEY, "SSL_CERT_FILE": f"{folder}/ca.pem"},
        )
    assert not strays, "a site that is not allowed was reached"
