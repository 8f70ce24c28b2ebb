"""The pack's HTTP routes: a picture to click on, the cast, and what tells versions of a weights file apart."""

import asyncio
import io
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import folder_paths
from aiohttp import web
from PIL import ImageChops

from ..errors import SaberError
from ..files import folded, sampled_hash
from ..references.files import read_picture
from ..references.original import is_painted, record
from ..references.painted import read_painted
from . import pictures
from .prompting import input_cast

PREVIEW_PIXELS = 500_000
UNPAINTED = 80
"""The opacity, of 255, with which the picker shows what was not painted."""
SUGGESTIONS = 8
WEIGHT_FOLDERS = {"checkpoints", "diffusion_models", "loras", "text_encoders", "vae", "unet_gguf", "clip_gguf"}


def add_routes(bundled: Mapping[str, Path]) -> None:
    """`bundled` gives the weights of nodes that name no file."""
    from server import PromptServer

    started = time.time()
    seen: dict[Path, tuple[float, float]] = {}

    async def weights(request: web.Request) -> web.Response:
        """A hash for each name, of the file as it is on the disk."""
        files = await asyncio.to_thread(_files, request.query.getall("name", []), bundled)
        return web.json_response({name: await asyncio.to_thread(sampled_hash, path) for name, path in files.items()})

    async def drop_stale(request: web.Request) -> web.Response:
        """The stock loaders keep a file in memory after it has been replaced."""
        for path in (await asyncio.to_thread(_files, request.query.getall("name", []), bundled)).values():
            times = path.stat().st_ctime, path.stat().st_mtime
            is_changed = seen[path] != times if path in seen else any(started < one <= time.time() for one in times)
            seen[path] = times
            if is_changed:
                PromptServer.instance.prompt_queue.set_flag("free_memory", True)
        return web.Response()

    PromptServer.instance.routes.get("/saber/picture")(_picture)
    PromptServer.instance.routes.post("/saber/original")(_original)
    PromptServer.instance.routes.get("/saber/cast")(_cast)
    PromptServer.instance.routes.get("/saber/weights")(weights)
    PromptServer.instance.routes.post("/saber/weights")(drop_stale)


def _files(names: Sequence[str], bundled: Mapping[str, Path]) -> dict[str, Path]:
    """Those of the names that the model folders list, with either slash."""
    files = dict(bundled)
    for folder in WEIGHT_FOLDERS & folder_paths.folder_names_and_paths.keys():
        listed = {PureWindowsPath(name).parts: name for name in folder_paths.get_filename_list(folder)}
        for name in names:
            if (own := listed.get(PureWindowsPath(name).parts)) and (path := folder_paths.get_full_path(folder, own)):
                files[name] = Path(path)
    return {name: files[name] for name in names if name in files}


async def _cast(request: web.Request) -> web.Response:
    """The first few characters whose names hold `search`, each with a picture that /saber/picture serves."""
    return web.json_response(await asyncio.to_thread(_suggestions, folded(request.query.get("search", ""))))


def _suggestions(search: str) -> list[dict[str, str]]:
    cast = input_cast()
    names = [name for name in cast.names() if search in folded(name)]
    suggestions = []
    for name in sorted(names, key=lambda name: not folded(name).startswith(search)):
        try:
            character = cast.find(name)
        except (SaberError, OSError):  # Mentioning it says what is wrong.
            continue
        picture = character.views[0].relative_to(cast.folder.parent).as_posix()
        suggestions.append({"name": name, "description": character.description, "picture": picture})
        if len(suggestions) == SUGGESTIONS:
            break
    return suggestions


async def _picture(request: web.Request) -> web.Response:
    """A small WebP of a file that Load Image would read, since browsers read no HEIC and show paint as a hole.

    `Saber-Size` is the size in which its marks are given, and `Saber-Id` what ties them to it.
    """
    try:
        return await asyncio.to_thread(_preview, _loadable(request.query.get("name", "")))
    except SaberError as error:
        raise web.HTTPUnprocessableEntity(text=str(error)) from None


async def _original(request: web.Request) -> web.Response:
    """Records that the mask editor made the file `name` from the file `original`."""
    path, source = (_loadable(request.query.get(key, "")) for key in ("name", "original"))
    if is_painted(path):
        with suppress(SaberError):  # Loading it says what is wrong.
            await asyncio.to_thread(record, path, source)
    return web.Response()


def _loadable(annotated: str) -> Path:
    name, folder = folder_paths.annotated_filepath(annotated)
    path = Path(folder or folder_paths.get_input_directory(), name)
    # Older hosts let a name lead out of its folder. Newer ones also refuse a link that does.
    leads_out = Path(name).anchor or ".." in Path(name).parts or "\0" in name
    if leads_out or not folder_paths.exists_annotated_filepath(annotated) or not path.is_file():
        raise web.HTTPNotFound(text="There is no such picture. Upload it again.")
    return path


def _preview(path: Path) -> web.Response:
    if is_painted(pictures.with_original_kept(path)):
        picture, paint = read_painted(path, PREVIEW_PIXELS)
        least = UNPAINTED if paint.getbbox() else 255
        picture.putalpha(ImageChops.multiply(picture.getchannel("A"), paint.point(lambda level: max(level, least))))
    else:
        picture = read_picture(path, PREVIEW_PIXELS)[0]
    body = io.BytesIO()
    picture.save(body, "webp", method=0)
    headers = {"Saber-Size": "{}x{}".format(*pictures.file_size(path)), "Saber-Id": pictures.file_id(path)}
    return web.Response(body=body.getvalue(), content_type="image/webp", headers=headers)
