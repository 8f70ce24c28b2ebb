"""The workflow that a command was given: the graph for a job, and whether a video came from that graph."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..files import digest
from ..graph import Graph
from . import graphs
from .chains import UploadedReference, with_load_reference
from .client import upload_name
from .folder import VideoRecord
from .jobs import Job


@dataclass
class Workflow:
    name: str
    template: Graph
    weights: dict[str, str] | None = None
    """None while no server has said."""
    _digests: dict[str, str] = field(default_factory=dict)

    def graph(self, job: Job) -> Graph:
        graph = graphs.fill(self.template, **_fill_arguments(job))
        with_load_reference(graph)
        return graph

    def record(self, job: Job) -> VideoRecord:
        """Of a video that is made for the job. Raises if the job does not fit the workflow."""
        names = {"workflow": self.name, "pictures": [picture.path.name for picture in job.pictures]}
        shot = job.shot if job.is_named else ""
        return VideoRecord(
            job.request(), self._digest(job), weights=self.weights, names=names, shot=shot, sheet=job.sheet
        )

    def spellings(self, job: Job) -> list[Job]:
        """The workflow's own seed may be typed or left out."""
        if job.seed not in (None, self._own_seed) or self._own_seed is None:
            return [job]
        return [replace(job, numbers=job.numbers | {"seed": seed}) for seed in (None, self._own_seed)]

    def made(self, record: VideoRecord, job: Job) -> bool:
        """For a record with the job's own words, pictures and seed. The weights are left aside."""
        if record.format == 1:
            return record.graph == _graph_digest(graphs.fill(self.template, **_fill_arguments(job)))
        return record.graph == self._digest(job)

    def has_weights_of(self, record: VideoRecord) -> bool:
        """Where either side does not know its weights, they are taken to be the same."""
        return self.weights is None or record.weights in (None, self.weights)

    @cached_property
    def _own_seed(self) -> int | None:
        return graphs.own_seed(self.template)

    def _digest(self, job: Job) -> str:
        """Rows that differ only in words, pictures and seeds share one filling."""
        arguments: dict[str, Any] = {
            "prompt": "",
            "negative": job.negative and "",
            "references": [UploadedReference("", file.scene, prepared=file.prepared) for file in job.pictures],
            "start_frame": job.start_frame and "",
            "settings": job.settings,
            **job.numbers,
            "seed": 0 if job.seed is not None and 0 <= job.seed < 2**64 else job.seed,
        }
        if (key := repr(arguments)) not in self._digests:
            self._digests[key] = _graph_digest(graphs.fill(self.template, **arguments))
        return self._digests[key]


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


def _graph_digest(graph: Graph) -> str:
    """Titles are left out: renaming a node changes no video."""
    return digest({node_id: [node["class_type"], node["inputs"]] for node_id, node in graph.items()})
