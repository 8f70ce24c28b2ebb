"""Turns jobs into videos: what each needs done, and doing it on a server."""

import secrets
import tempfile
from pathlib import Path

from ..files import digest
from ..graph import Graph
from . import graphs
from .client import AsyncClient, OnProgress, upload_name
from .folder import VideoFolder
from .jobs import Job


def job_graph(template: Graph, job: Job) -> Graph:
    references = [graphs.Reference(upload_name(picture.path), picture.scene) for picture in job.pictures]
    return graphs.fill(template, prompt=job.prompt, references=references, **job.numbers)


def is_finished(folder: VideoFolder, template: Graph, job: Job) -> bool:
    """Whether the folder holds the video of this very job and workflow. Raises if the two do not fit."""
    graph = _graph_digest(job_graph(template, job))
    record = folder.record(job.id)
    return record is not None and (record.graph, record.request) == (graph, job.request())


async def make_video(
    server: AsyncClient, folder: VideoFolder, template: Graph, job: Job, on_progress: OnProgress
) -> Path:
    request, graph = job.request(), job_graph(template, job)
    graph_digest = _graph_digest(graph)
    previews = graphs.add_cutout_previews(graph)
    for saver in graphs.savers(graph):
        # Under a new name the video is saved even if the server has it cached and its file has since been deleted.
        graph[saver]["inputs"]["filename_prefix"] = f"saber/{secrets.token_hex(6)}"
    for picture in job.pictures:
        await server.upload(picture.path)
    outputs = await server.run(graph, on_progress)

    entries = [graphs.video_entry(outputs), *(outputs[preview]["images"][0] for preview in previews)]
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.records) as scratch:
        files = [
            Path(scratch, f"{index}{Path(entry['filename']).suffix.lower()}") for index, entry in enumerate(entries)
        ]
        for entry, file in zip(entries, files, strict=True):
            await server.download(entry, file)
        return folder.add(job.id, request, graph_digest, files[0], files[1:])


def _graph_digest(graph: Graph) -> str:
    """Titles are left out: renaming a node changes no video."""
    return digest({node_id: [node["class_type"], node["inputs"]] for node_id, node in graph.items()})
