"""The baseline for every identity score: no model, and a still copy of the references on the prompt's background."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from ..saber_core.demo.build.clips import backdrop
from ..saber_core.demo.grammar import parse
from ..saber_core.demo.stage import spots
from ..saber_core.model.geometry import STRIDE
from .demo_runner import DemoJob, Video


class Paster:
    def make(self, jobs: Sequence[DemoJob]) -> list[Video]:
        return [Video(np.stack([_pasted(job)] * (job.length // STRIDE + 1)), passes=0) for job in jobs]


def _pasted(job: DemoJob) -> np.ndarray:
    """A reference of the video's size stays where it is. Any other goes to its place in the prompt."""
    prompt = parse(job.prompt)
    scenes = [picture for picture in job.references if picture.shape[-1] == 3]
    frame = Image.fromarray(scenes[0] if scenes else backdrop(prompt.background or "studio", job.side, job.side))
    places = spots([mention.place or "middle" for mention in prompt.subjects])
    for number, picture in enumerate(picture for picture in job.references if picture.shape[-1] == 4):
        cutout, corner = Image.fromarray(picture), (0, 0)
        if cutout.size != frame.size:
            side = round(places[number].size * job.side)
            cutout = cutout.resize((side, side))
            corner = round(places[number].x * job.side - side / 2), (job.side - side) // 2
        frame.paste(cutout, corner, cutout)
    return np.array(frame)
