"""One picture as SAM sees it: shrunk, embedded once, then prompted any number of times."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from segment_anything.modeling import Sam
from torch import Tensor

SIDE = 1024  # the encoder's square input; the picture lies in its top left corner
CELL = 4  # pixels of that square to one mask logit
PROMPTS_AT_ONCE = 4  # larger batches leave the CPU's cache and are slower


def to_sam_size(image: Tensor) -> Tensor:
    """`[H, W, 3]` in 0..1 to `[h, w, 3]` whose long side is SIDE."""
    scale = SIDE / max(image.shape[:2])
    size = [max(CELL, round(side * scale)) for side in image.shape[:2]]
    return F.interpolate(image.movedim(-1, 0)[None].float(), size, mode="bilinear", antialias=True)[0].movedim(0, -1)


def embed(sam: Sam, pixels: Tensor) -> Tensor:
    """`[h, w, 3]` from `to_sam_size` to the embedding `[1, 256, 64, 64]`, on SAM's device."""
    return sam.image_encoder(sam.preprocess(pixels.to(sam.device).movedim(-1, 0)[None] * 255))


@dataclass(frozen=True)
class Picture:
    """An embedded picture of `height` x `width` at SAM's size. Prompts are in those pixels; results are on the CPU."""

    sam: Sam
    embedding: Tensor
    height: int
    width: int
    check_cancel: Callable[[], None] = lambda: None

    def predict(
        self, points: Tensor | None = None, labels: Tensor | None = None, boxes: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Answer B prompts, each of points `[B, N, 2]` (on the subject unless labelled 0), a box `[B, 4]`, or both.

        Returns logits `[B, 4, height / CELL, width / CELL]` and the IoU that SAM expects of each, `[B, 4]`.
        Mask 0 is SAM's answer to a prompt that is clear, and the other three its readings of one that is not.
        """
        device = self.sam.device
        marks = None
        if points is not None:
            marks = points.to(device), (torch.ones(points.shape[:2]) if labels is None else labels).to(device)
        sparse, dense = self.sam.prompt_encoder(marks, None if boxes is None else boxes.to(device), None)
        embedding, positions = self.embedding.to(device), self.sam.prompt_encoder.get_dense_pe()
        logits, quality = [], []
        for batch in zip(sparse.split(PROMPTS_AT_ONCE), dense.split(PROMPTS_AT_ONCE), strict=True):
            self.check_cancel()
            masks, expected_iou = self.sam.mask_decoder.predict_masks(embedding, positions, *batch)
            logits.append(masks[..., : round(self.height / CELL), : round(self.width / CELL)].cpu())
            quality.append(expected_iou.cpu())
        return torch.cat(logits), torch.cat(quality)


def to_mask(logits: Tensor, height: int, width: int) -> Tensor:
    """Low-resolution logits `[h, w]` to a bool mask `[height, width]` with a smooth outline."""
    return F.interpolate(logits[None, None], (height, width), mode="bilinear")[0, 0] > 0
