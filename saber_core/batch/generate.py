"""Turns jobs into videos: what each needs done, and doing it on a server."""

import json
import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..files import digest, read_text
from ..graph import SEGMENT, Graph, upstream
from . import graphs
from .chains import UploadedReference, with_load_reference
from .client import AsyncClient, OnProgress, upload_name
from .folder import VideoFolder, VideoRecord, take_id
from .graphs import Outputs
from .jobs import Job

FORMAT_1_WORKFLOWS = Path(__file__).with_name("format1_workflows.json")
"""The shipped workflows as they were when records of format 1 were written, which hold only their digests."""


@dataclass
class VideoMaker:
    """One workflow's videos in one folder."""

    name: str
    template: Graph
    folder: VideoFolder
    weights: dict[str, str] | None = None
    """None while no server has said."""
    _digests: dict[str, str] = field(default_factory=dict)

    def graph(self, job: Job) -> Graph:
        graph = graphs.fill(self.template, **_fill_arguments(job))
        with_load_reference(graph)
        return graph

    def workflow_digest(self, job: Job) -> str:
        """Of what the workflow adds to the job's own request. Raises if the two do not fit."""
        # Rows that differ only in words, pictures and seeds share one filling.
        seed = job.numbers["seed"]
        arguments: dict[str, Any] = _fill_arguments(job) | {
            "prompt": "",
            "negative": job.negative and "",
            "references": [UploadedReference("", file.scene, prepared=file.prepared) for file in job.pictures],
            "start_frame": job.start_frame and "",
            "seed": 0 if seed is not None and 0 <= seed < 2**64 else seed,
        }
        if (key := repr(arguments)) not in self._digests:
            self._digests[key] = _graph_digest(graphs.fill(self.template, **arguments))
        return self._digests[key]

    def finished(self, job: Job) -> VideoRecord | None:
        """The record, if the folder holds every video of this very job and workflow, whatever the weights."""
        wanted = self.workflow_digest(job)
        record = self.folder.record(job.id)
        if record is None or record.request != job.request():
            return None
        if record.format == 1:
            return self._migrated(job, record)
        others = [self.folder.record(take_id(job.id, index)) for index in range(1, record.batch)]
        whole = all(other and (other.request, other.graph) == (record.request, wanted) for other in others)
        return record if record.graph == wanted and whole else None

    def has_other_weights(self, record: VideoRecord) -> bool:
        return self.weights is not None and record.weights != self.weights

    async def make_videos(self, server: AsyncClient, job: Job, on_progress: OnProgress) -> list[Path]:
        record, graph = self._record(job), self.graph(job)
        previews = graphs.add_cutout_previews(graph)
        for saver in graphs.savers(graph):
            # Under a new name the video is saved even if the server has it cached and its file has since been deleted.
            graph[saver]["inputs"]["filename_prefix"] = f"saber/{secrets.token_hex(6)}"
        outputs = await _run(server, job, graph, on_progress)
        entries = graphs.video_entries(outputs)
        record = replace(record, cutouts=await self._cutouts(server, outputs, previews), batch=len(entries))
        with self._scratch() as scratch:
            files = [Path(scratch, f"{n}{Path(entry['filename']).suffix.lower()}") for n, entry in enumerate(entries)]
            for entry, file in zip(entries, files, strict=True):
                await server.download(entry, file)
            return [self.folder.add(take_id(job.id, n), record, file) for n, file in enumerate(files)]

    async def make_cutouts(self, server: AsyncClient, job: Job, on_progress: OnProgress) -> tuple[list[str], list[str]]:
        """Without sampling. Returns their names in records/, and what the nodes said of them."""
        graph = self.graph(job)
        previews = graphs.add_cutout_previews(graph)
        graph = {key: graph[key] for key in upstream(graph, previews)}
        outputs = await _run(server, job, graph, on_progress)
        segments = [[key for key in upstream(graph, [one]) if graph[key]["class_type"] == SEGMENT] for one in previews]
        said = ["; ".join(text for key in keys for text in outputs.get(key, {}).get("text", ())) for keys in segments]
        return await self._cutouts(server, outputs, previews), said

    async def mend_cutouts(self, server: AsyncClient, job: Job, on_progress: OnProgress) -> None:
        cutouts, _ = await self.make_cutouts(server, job, on_progress)
        first = self.folder.record(job.id)
        for name in (take_id(job.id, index) for index in range(first.batch if first else 0)):
            if (record := self.folder.record(name)) and (video := self.folder.video(name)):
                self.folder.write_record(name, replace(record, cutouts=cutouts), video)

    def _record(self, job: Job) -> VideoRecord:
        names = {"workflow": self.name, "pictures": [picture.path.name for picture in job.pictures]}
        return VideoRecord(job.request(), self.workflow_digest(job), weights=self.weights or {}, names=names)

    def _migrated(self, job: Job, old: VideoRecord) -> VideoRecord | None:
        """Format 1 did not record weights, so today's are taken for them, and a later change is noticed."""
        templates = [self.template, *self._as_released]
        digests = [_graph_digest(graphs.fill(template, **_fill_arguments(job))) for template in templates]
        if old.graph not in digests:
            return None
        record = replace(self._record(job), video=old.video, cutouts=old.cutouts)
        if self.weights is not None and (video := self.folder.video(job.id)):
            self.folder.write_record(job.id, record, video)
        return record

    @cached_property
    def _as_released(self) -> list[Graph]:
        released = json.loads(read_text(FORMAT_1_WORKFLOWS))
        name = Path(self.name).stem
        return [released[name]] if name in released and self.template == graphs.load_graph(name) else []

    async def _cutouts(self, server: AsyncClient, outputs: Outputs, previews: Sequence[str]) -> list[str]:
        names = []
        with self._scratch() as scratch:
            for preview in previews:
                await server.download(outputs[preview]["images"][0], file := Path(scratch, "cutout.png"))
                names.append(self.folder.keep_cutout(file))
        return names

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix=".download-", dir=self.folder.records)


def _fill_arguments(job: Job) -> dict[str, Any]:
    references = [
        UploadedReference(upload_name(file.path), file.scene, file.points, file.box, file.prepared)
        for file in job.pictures
    ]
    return {
        "prompt": job.prompt,
        "negative": job.negative,
        "references": references,
        "start_frame": job.start_frame and upload_name(job.start_frame),
        "settings": job.settings,
        **job.numbers,
    }


async def _run(server: AsyncClient, job: Job, graph: Graph, on_progress: OnProgress) -> Outputs:
    for path in job.files:
        await server.upload(path)
    return await server.run(graph, on_progress)


def _graph_digest(graph: Graph) -> str:
    """Titles are left out: renaming a node changes no video."""
    return digest({node_id: [node["class_type"], node["inputs"]] for node_id, node in graph.items()})
