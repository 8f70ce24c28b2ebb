"""Runs one take on a server: all of it, or only what comes before sampling."""

import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..graph import Graph, upstream
from . import graphs
from .client import AsyncClient, OnProgress
from .folder import VideoFolder, VideoRecord
from .graphs import Outputs
from .jobs import Job
from .names import take_id
from .workflow import Workflow


@dataclass(frozen=True)
class VideoMaker:
    workflow: Workflow
    folder: VideoFolder

    async def make(self, server: AsyncClient, job: Job, on_progress: OnProgress) -> tuple[list[Path], VideoRecord]:
        graph = self.workflow.graph(job)
        previews = graphs.add_cutout_previews(graph)
        for saver in graphs.savers(graph):
            # Under a new name the video is saved even if the server has it cached and its file has since been deleted.
            graph[saver]["inputs"]["filename_prefix"] = f"saber/{secrets.token_hex(6)}"
        outputs = await _run(server, job, graph, on_progress)
        entries = graphs.video_entries(outputs)
        record = replace(await self._record(server, job, graph, outputs, previews), batch=len(entries))
        with self._scratch() as scratch:
            files = [Path(scratch, f"{n}{Path(entry['filename']).suffix.lower()}") for n, entry in enumerate(entries)]
            for entry, file in zip(entries, files, strict=True):
                await server.download(entry, file)
            videos = [self.folder.add(take_id(job.id, n), replace(record, index=n), one) for n, one in enumerate(files)]
        return videos, record

    async def rehearse(self, server: AsyncClient, job: Job, on_progress: OnProgress) -> VideoRecord:
        """The nodes refuse what they would in the run. Returns its record, with the cut-outs and the notes."""
        graph = self.workflow.graph(job)
        previews = graphs.add_cutout_previews(graph)
        ends = [*previews, *graphs.add_sheet_preview(graph)]
        outputs = await _run(server, job, {key: graph[key] for key in upstream(graph, ends)}, on_progress)
        return await self._record(server, job, graph, outputs, previews)

    async def _record(
        self, server: AsyncClient, job: Job, graph: Graph, outputs: Outputs, previews: Sequence[str]
    ) -> VideoRecord:
        cutouts, notes = [], []
        with self._scratch() as scratch:
            for preview, picture in zip(previews, job.pictures, strict=True):
                await server.download(outputs[preview]["images"][0], file := Path(scratch, "cutout.png"))
                cutouts.append(self.folder.keep_cutout(file))
                notes += [
                    f"{picture.path.name}: {note}" for note in _said(outputs, upstream(graph, [preview]), "notes")
                ]
        encoders = graphs.encoders_of(graph)
        notes += _said(outputs, graphs.sampling(graph, encoders[0]), "notes")
        # A split picture is several references, of which the record has one cut-out.
        places = _said(outputs, encoders[:1], "places")
        places = places if len(places) == len(cutouts) else []
        return replace(self.workflow.record(job), cutouts=cutouts, notes=list(dict.fromkeys(notes)), places=places)

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix=".download-", dir=self.folder.records)


def _said(outputs: Outputs, nodes: Sequence[str], kind: str) -> list[Any]:
    return [item for key in nodes for item in outputs.get(key, {}).get(f"saber_{kind}", ())]


async def _run(server: AsyncClient, job: Job, graph: Graph, on_progress: OnProgress) -> Outputs:
    for path in job.files:
        await server.upload(path)
    return await server.run(graphs.with_separator(graph, await server.path_separator()), on_progress)
