"""The init container: `python -m toolfleet_egress.install DIRECTORY LOCK_FILE uvx|npx EXECUTABLE PACKAGE...`

A package's install scripts are untrusted, and must not keep the ticket for the running server. So they get a proxy on
loopback that adds it, and this process is closed to them.
"""

import asyncio
import ctypes
import gzip
import os
import ssl
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from toolfleet_api import egress
from toolfleet_api.config import Install
from toolfleet_egress import packages
from toolfleet_runtime import tunnels

PR_SET_DUMPABLE = 4


async def relay(secret: Install, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    target = ""
    try:
        request, headers = await tunnels.read_head(reader)
        method, address, version = request.split(" ")
        url = urlsplit(address)
        target = address if method == "CONNECT" else egress.join(url.hostname or "", url.port or 80)
        outside = await tunnels.connect(secret.proxy, target, f"Bearer {secret.ticket}")
    except (OSError, ValueError) as error:
        print(f"Cannot connect to {target}: {error}. See the chart's `packages` values.", file=sys.stderr)
        writer.write(b"HTTP/1.1 403 Refused\r\nContent-Length: 0\r\n\r\n")
        writer.close()
        return
    if method == "CONNECT":
        writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
    else:
        lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | {"connection": "close"}).items())
        path = url._replace(scheme="", netloc="").geturl() or "/"
        outside[1].write(f"{method} {path} {version}\r\n{lines}\r\n".encode("latin-1"))
    await tunnels.splice((reader, writer), outside)


def trust(extra: str) -> dict[str, str]:
    with tempfile.NamedTemporaryFile("w", suffix=".pem", delete=False) as bundle:
        system = ssl.create_default_context().get_ca_certs(binary_form=True)
        bundle.write("".join(map(ssl.DER_cert_to_PEM_cert, system)) + Path(extra).read_text())
    return {"SSL_CERT_FILE": bundle.name, "NODE_EXTRA_CA_CERTS": bundle.name}


async def main(directory: str, lock_file: str, tool: str, executable: str, *wanted: str) -> None:
    if ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise packages.InstallError("Cannot hide the ticket from install scripts.")
    secret = msgspec.json.decode(os.environ.pop("TOOLFLEET_INSTALL"), type=Install)
    server = await asyncio.start_server(lambda *streams: relay(secret, *streams), "127.0.0.1", 0)
    proxy = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    extra_ca = os.environ.get("TOOLFLEET_EXTRA_CA")
    env = secret.env | dict(os.environ) | (trust(extra_ca) if extra_ca else {})
    env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy)
    tree, known = Path(directory, "tree"), Path(lock_file)
    tree.mkdir(exist_ok=True)
    lock = gzip.decompress(known.read_bytes()).decode() if known.exists() else None
    print("Installing the accepted versions." if lock else "Installing the newest versions that fit.", flush=True)
    install = packages.python if tool == "uvx" else packages.node
    program, lock = await asyncio.to_thread(install, list(wanted), executable or None, lock, tree, env)
    for made in (tree / "run", Path(directory, "lock")):
        made.unlink(missing_ok=True)
    (tree / "run").symlink_to(program)
    Path(directory, "lock").write_text(lock)


if __name__ == "__main__":
    try:
        asyncio.run(main(*sys.argv[1:]))
    except packages.InstallError as error:
        sys.exit(str(error))
