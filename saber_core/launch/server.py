"""Start and stop a real ComfyUI on loopback, with all its files in a folder of ours."""

import contextlib
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SaberError
from . import sam
from .paths import PACK, is_users_own, link

LOOPBACK = "127.0.0.1"
PACK_NAME = "saber-r2v"
START_SECONDS = 600
LISTENING = b"To see the GUI go to"
CPU_OPTIONS = ("--cpu", "--use-pytorch-cross-attention")


@dataclass(frozen=True)
class Server:
    url: str
    base: Path
    """The folder that holds models/, input/ and output/."""
    log: Path
    process: subprocess.Popen[bytes]

    def failure(self, what: str) -> SaberError:
        tail = self.log.read_text(encoding="utf-8", errors="replace").splitlines()[-20:]
        return SaberError("\n".join([f"ComfyUI {what}. The end of {self.log}:", *tail]))


def device_options() -> Sequence[str]:
    """ComfyUI picks an accelerator by itself, but does not start without one unless it is told to."""
    import torch

    return () if torch.accelerator.is_available() else CPU_OPTIONS


def add_sam(base: Path) -> None:
    """Put SAM ViT-B among the models of the server that will run in `base`."""
    link(sam.download_sam(), base / "models" / "sams" / sam.FILE_NAME)


@contextlib.contextmanager
def running(host: Path, base: Path, options: Sequence[str] = (), port: int = 0, pack: Path = PACK) -> Iterator[Server]:
    """Run the ComfyUI in `host` with this interpreter and this pack alone. Port 0 stands for any free port."""
    port = _free_port(port)
    link(pack, base / "custom_nodes" / PACK_NAME)
    command = [sys.executable, *(["-B"] if is_users_own(host) else []), str(host / "main.py")]
    command += ["--listen", LOOPBACK, "--port", str(port), "--base-directory", str(base)]
    # The database would go inside `host`, and an extra_model_paths.yaml there can bring in the user's other packs.
    command += ["--database-url", "sqlite:///:memory:", "--disable-api-nodes"]
    command += ["--disable-all-custom-nodes", "--whitelist-custom-nodes", PACK_NAME, *options]
    log = base / "server.log"
    log.unlink(missing_ok=True)  # An earlier server that still runs keeps writing to its own file.
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=base, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        server = Server(f"http://{LOOPBACK}:{port}", base, log, process)
        _wait_until_listening(server)
        yield server
    finally:
        process.terminate()
        process.wait()


def _free_port(port: int) -> int:
    try:
        with socket.create_server((LOOPBACK, port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise SaberError(f"Cannot listen on port {port}. Choose another. {error}") from error


def _wait_until_listening(server: Server) -> None:
    """Goes by the server's own word: whatever answers on its port might be another program."""
    deadline, said = time.monotonic() + START_SECONDS, b""
    with server.log.open("rb") as log:
        while server.process.poll() is None:
            if LISTENING in (said := said + log.read()):
                return
            if time.monotonic() > deadline:
                raise server.failure(f"did not answer within {START_SECONDS} s")
            time.sleep(0.1)
    raise server.failure("stopped while starting")
