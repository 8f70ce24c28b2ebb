"""One picture as SAM sees it: shrunk, embedded once, then prompted any number of times."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from segment_anything.modeling import Sam
from torch import Tensor

SIDE = 1024  # the encoder's square input; the picture lies in its top left corner
CELL = 4  # pixels of that square to one mask logit
FEWEST_CELLS = 16  # a thinner strip is stretched, or its mask would have no room for an outline
OUTSIDE = -8.0  # the logit of the padding beside the picture
PROMPTS_AT_ONCE = 2  # more are no faster on a CPU


def to_sam_size(image: Tensor) -> Tensor:
    """`[H, W, 3]` in 0..1 to `[h, w, 3]` whose long side is SIDE, in whole cells so that masks line up."""
    scale = SIDE / max(image.shape[:2])
    size = [CELL * max(FEWEST_CELLS, round(side * scale / CELL)) for side in image.shape[:2]]
    return F.interpolate(image.movedim(-1, 0)[None].float(), size, mode="bilinear", antialias=True)[0].movedim(0, -1)


def embed(sam: Sam, pixels: Tensor) -> Tensor:
    """`[h, w, 3]` from `to_sam_size` to the embedding `[1, 256, 64, 64]`, on SAM's device."""
    return sam.image_encoder(sam.preprocess(pixels.to(sam.device).movedim(-1, 0)[None] * 255))


@dataclass(frozen=True)
class EmbeddedPicture:
    """`pixels` from `to_sam_size`, with their embedding. Prompts are in those pixels; results are on the CPU."""

    sam: Sam
    pixels: Tensor
    embedding: Tensor
    check_cancel: Callable[[], None] = lambda: None

    @property
    def height(self) -> int:
        return self.pixels.shape[0]

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    def detail(self) -> Tensor:
        """How steeply brightness changes at each mask logit, `[height / CELL, width / CELL]`."""
        return torch.stack(torch.gradient(F.avg_pool2d(self.pixels.mean(-1)[None], CELL)[0])).norm(dim=0)

    def predict(
        self,
        points: Tensor | None = None,
        boxes: Tensor | None = None,
        previous: Tensor | None = None,
    ) -> Tensor:
        """Answer B prompts with four masks each: logits `[4 * B, height / CELL, width / CELL]`.

        A prompt has points `[B, N, 2]` on the subject, a box `[B, 4]`, or both. A single prompt may also have the
        `previous` logits. Its first mask is SAM's answer if the prompt is clear, and the others are three readings
        of it if it is not.
        """
        device = self.sam.device
        rows, columns = self.height // CELL, self.width // CELL
        marks = None
        if points is not None:
            marks = points.to(device), torch.ones(points.shape[:2], dtype=torch.long, device=device)
        if previous is not None:
            padding = (0, SIDE // CELL - columns, 0, SIDE // CELL - rows)
            previous = F.pad(previous, padding, value=OUTSIDE)[None, None].to(device)
        sparse, dense = self.sam.prompt_encoder(marks, None if boxes is None else boxes.to(device), previous)
        embedding, positions = self.embedding.to(device), self.sam.prompt_encoder.get_dense_pe()
        logits = []
        for batch in zip(sparse.split(PROMPTS_AT_ONCE), dense.split(PROMPTS_AT_ONCE), strict=True):
            self.check_cancel()
            masks, _ = self.sam.mask_decoder.predict_masks(embedding, positions, *batch)
            logits.append(masks[..., :rows, :columns].flatten(0, 1).cpu())
        return torch.cat(logits)


def to_mask(logits: Tensor, height: int, width: int) -> Tensor:
    """Low-resolution logits `[h, w]` to a bool mask `[height, width]` with a smooth outline."""
    return F.interpolate(logits[None, None], (height, width), mode="bilinear")[0, 0] > 0
