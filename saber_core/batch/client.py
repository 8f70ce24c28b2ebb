"""ComfyUI's HTTP API: upload a picture, run a graph with progress, download a result."""

import asyncio
import io
import json
import re
import time
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import aiohttp

from ..errors import SaberError
from ..files import atomic, content_hash
from ..graph import Graph, title
from ..references.original import PREFIX, is_painted, with_record
from .graphs import Outputs

UPLOAD_FOLDER = "saber"
# Long, because a server that is loading a large model can be slow to answer. A closed socket is noticed at once.
SILENCE_SECONDS = 120
RETRY_SECONDS = 0.5


class ServerLostError(SaberError):
    """The server is unreachable, so the job itself may be sound and can run elsewhere."""


class ServerFaultError(ServerLostError):
    """The server answers, and cannot work until somebody mends it."""


@dataclass(frozen=True)
class Progress:
    """The running node's title and, if it counts steps, how far it is."""

    node: str
    step: int = 0
    steps: int = 0

    def __str__(self) -> str:
        return f"{self.node} {self.step}/{self.steps}" if self.steps else self.node


OnProgress = Callable[[Progress], object]


def upload_name(path: Path) -> str:
    """The picture's name on any server. It comes from the content, so that same-named photos never collide."""
    suffix = path.suffix.lower()
    if is_painted(path):  # The prefix says what its alpha means.
        return f"{UPLOAD_FOLDER}/{PREFIX}{content_hash(path)}.png"
    return f"{UPLOAD_FOLDER}/{content_hash(path)}{suffix if suffix[1:].isalnum() and suffix.isascii() else ''}"


class AsyncClient:
    """One server. Calls may overlap, which is how a batch keeps its queue filled."""

    def __init__(self, url: str, token: str = "") -> None:
        """The address's query, such as `?token=`, goes with every request. So does `token`, as a bearer token."""
        self.url, self._query = _base_url(url), dict(parse_qsl(urlsplit(url).query))
        if token and not (token.isascii() and token.isprintable()):
            raise SaberError("The bearer token has a line break or another odd character in it. Set it again.")
        has_password = "@" in urlsplit(self.url).netloc
        self._headers = {"Authorization": f"Bearer {token}"} if token and not has_password else {}
        self._separator = ""
        self._uploading = asyncio.Lock()

    def __str__(self) -> str:
        """The address without any password in it."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    async def upload(self, path: Path) -> str:
        """Send the picture unless the server has it, and return its name for Load Reference."""
        name = await asyncio.to_thread(upload_name, path)
        place = {"subfolder": UPLOAD_FOLDER, "type": "input"}
        filename = name.rpartition("/")[2]
        async with self._uploading, self._session() as http:
            content = await asyncio.to_thread(with_record if is_painted(path) else Path.read_bytes, path)
            async with http.head(self._at("view"), params={"filename": filename, **place}) as reply:
                if reply.ok and reply.content_length == len(content):
                    return name
            form = aiohttp.FormData({**place, "overwrite": "true"})
            form.add_field("image", io.BytesIO(content), filename=filename)
            async with http.post(self._at("upload/image"), data=form) as reply:
                if reply.status == 413:
                    raise SaberError(f"{path} is too large for {self}. Shrink it or raise --max-upload-size there.")
                reply.raise_for_status()
        return name

    async def run(self, graph: Graph, on_progress: OnProgress | None = None) -> Outputs:
        """Queue the graph, wait for it, and return its outputs by node id."""
        run_id = str(uuid.uuid4())
        async with self._session() as http:
            try:
                # Listening starts first, or a quick run's messages would be missed.
                async with self._listen(http, run_id) as socket:
                    await self._queue(http, graph, run_id)
                    finished = await self._follow(http, socket, graph, run_id, on_progress)
                reconnected = not finished
                # A proxy may drop the socket of a healthy server; a dead one refuses the next.
                while not finished:
                    await asyncio.sleep(1)
                    async with self._listen(http, run_id) as socket:
                        finished = await self._follow(http, socket, graph, run_id, on_progress)
            except (asyncio.CancelledError, SaberError):
                await self._withdraw(http, run_id)
                raise
            history = await self._get(http, f"history/{run_id}")
        if run_id not in history and reconnected:
            raise ServerLostError(f"{self} was restarted.")
        if run_id in history and _ran_out_of_disk(history[run_id]):
            raise ServerFaultError(f"The disk of {self} is full. Free some space there, and run again.")
        return _outputs(graph, history.get(run_id))

    async def download(self, file_entry: Mapping[str, str], destination: Path) -> None:
        """Fetch one file of a run's outputs. The destination is written whole or not at all."""
        query = {key: file_entry[key] for key in ("filename", "subfolder", "type")}
        async with self._session() as http, http.get(self._at("view"), params=query) as reply:
            if reply.status == 404:
                raise SaberError(f"{self} no longer has {query['filename']}. Run the job again.")
            reply.raise_for_status()
            with atomic(destination) as draft, draft.open("wb") as file:
                async for chunk in reply.content.iter_any():
                    file.write(chunk)

    async def ask(self, route: str, **query: Any) -> Any:
        async with self._session() as http, http.get(self._at(route), params=query) as reply:
            if reply.status == 404:
                raise SaberError(f"{self} has no /{route}. Is it ComfyUI's address, with this version of the pack?")
            reply.raise_for_status()
            return await reply.json()

    async def tell(self, route: str, **query: Any) -> None:
        async with self._session() as http:
            (await http.post(self._at(route), params=query, raise_for_status=True)).release()

    async def path_separator(self) -> str:
        if not self._separator:
            self._separator = "\\" if (await self.ask("system_stats"))["system"]["os"] in ("win32", "nt") else "/"
        return self._separator

    async def answers_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            with suppress(SaberError):
                await self.ask("prompt")
                return True
            if time.monotonic() + RETRY_SECONDS > deadline:
                return False
            await asyncio.sleep(RETRY_SECONDS)

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[aiohttp.ClientSession]:
        timeout = aiohttp.ClientTimeout(sock_connect=15, sock_read=SILENCE_SECONDS)
        try:
            async with aiohttp.ClientSession(timeout=timeout, headers=self._headers) as http:
                yield http
        except aiohttp.ClientResponseError as error:
            raise self._refusal(error) from None
        except (aiohttp.ClientError, ConnectionError, TimeoutError) as error:
            cause = getattr(error, "strerror", None) or "no answer"  # The whole message may quote the token.
            raise ServerLostError(f"Cannot reach ComfyUI at {self} ({cause}). Is it running?") from None

    def _refusal(self, error: aiohttp.ClientResponseError) -> ServerLostError:
        said = f"{self} answered {error.status}."
        if error.status in (401, 403):
            return ServerFaultError(f"{said} Put its ?token= in the address, or a bearer token in SABER_TOKEN.")
        if error.status in (500, 507):
            return ServerFaultError(f"{said} Its disk may be full. Its log gives the cause.")
        return ServerLostError(f"{said} Is it ComfyUI's address?")

    def _at(self, route: str) -> str:
        return f"{self.url}/{route}?{urlencode(self._query)}"

    def _listen(self, http: aiohttp.ClientSession, run_id: str) -> Any:
        return http.ws_connect(self._at("ws"), params={"clientId": run_id}, heartbeat=SILENCE_SECONDS, max_msg_size=0)

    async def _get(self, http: aiohttp.ClientSession, route: str) -> Any:
        async with http.get(self._at(route), raise_for_status=True) as reply:
            return await reply.json()

    async def _queue(self, http: aiohttp.ClientSession, graph: Graph, run_id: str) -> None:
        request = {"prompt": graph, "client_id": run_id, "prompt_id": run_id}
        async with http.post(self._at("prompt"), json=request) as reply:
            if reply.status != 400:
                reply.raise_for_status()
            answer = await reply.json()
        # The server accepts a graph if any output node is sound, and a preview is one: a 200 can hold errors too.
        problems = [
            f"{title(graph, node_id)}: {_describe(error)}"
            for node_id, node in answer.get("node_errors", {}).items()
            for error in node["errors"]
        ]
        if problems or "error" in answer:
            raise SaberError("; ".join(problems) or _describe(answer["error"]))

    async def _follow(
        self, http: aiohttp.ClientSession, socket: Any, graph: Graph, run_id: str, on_progress: OnProgress | None
    ) -> bool:
        """Report progress until the run has left the queue (True) or the socket closes (False)."""
        started = False
        async for message in socket:
            if message.type != aiohttp.WSMsgType.TEXT:
                continue
            event = json.loads(message.data)
            kind, data = event["type"], event["data"]
            # A run deleted from the queue gets no message of its own, only the status that everyone gets.
            if kind == "status" and not started and not await self._is_queued(http, run_id):
                return True
            if kind in ("executing", "progress") and data.get("prompt_id") == run_id:
                started = True
                if data["node"] is None:
                    return True
                if on_progress:
                    on_progress(Progress(title(graph, data["node"]), data.get("value", 0), data.get("max", 0)))
        return False

    async def _is_queued(self, http: aiohttp.ClientSession, run_id: str) -> bool:
        queue = await self._get(http, "queue")
        return any(item[1] == run_id for item in queue["queue_running"] + queue["queue_pending"])

    async def _withdraw(self, http: aiohttp.ClientSession, run_id: str) -> None:
        """Take back this run, and no one else's, so that the server does not make a video that nobody fetches."""
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(5):
                for route, body in (("queue", {"delete": [run_id]}), ("interrupt", {"prompt_id": run_id})):
                    (await http.post(self._at(route), json=body)).release()


class Client:
    """`AsyncClient` for callers that do one thing at a time."""

    def __init__(self, url: str) -> None:
        self.url = url

    def upload(self, path: Path) -> str:
        return asyncio.run(AsyncClient(self.url).upload(path))

    def run(self, graph: Graph, on_progress: OnProgress | None = None) -> Outputs:
        return asyncio.run(AsyncClient(self.url).run(graph, on_progress))

    def download(self, file_entry: Mapping[str, str], destination: Path) -> None:
        asyncio.run(AsyncClient(self.url).download(file_entry, destination))


def _base_url(address: str) -> str:
    """An address as typed, or as copied from the browser with a `#workflow` on its end."""
    shown = re.sub(r"[^/]*@", "", address.partition("?")[0])
    refusal = SaberError(f"{shown!r} is not a server's address. Write it like http://127.0.0.1:8188.")
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise refusal from None
    if not usable:
        raise refusal
    return parts._replace(query="", fragment="").geturl().rstrip("/")


def _describe(error: Mapping[str, Any]) -> str:
    return f"{error['message']} ({error['details']})" if error.get("details") else str(error["message"])


def _ran_out_of_disk(record: Mapping[str, Any]) -> bool:
    causes = (data.get("exception_message", "") for _, data in record["status"]["messages"])
    return any(re.search(r"No space left on device|not enough space on the disk", cause) for cause in causes)


def _outputs(graph: Graph, record: Mapping[str, Any] | None) -> Outputs:
    if record is None:
        raise SaberError("The run was removed from the server's queue.")
    for kind, data in record["status"]["messages"]:
        if kind == "execution_error":
            raise SaberError(f"{title(graph, data['node_id'])}: {data['exception_message'].strip()}")
        if kind == "execution_interrupted":
            raise SaberError("The run was cancelled on the server.")
    return dict(record["outputs"])
