"""Choose the subject among SAM's masks, with the user's hints or without any."""

import torch
from torch import Tensor

from .sam_hints import Hints
from .sam_picture import Picture


def unprompted_subject(picture: Picture) -> Tensor:
    """Logits `[h, w]` of the picture's main subject."""
    logits = picture.predict(boxes=torch.tensor([[0.0, 0.0, picture.width, picture.height]]))[0][0, 0]
    return -logits if logits[2, 2] > 0 and logits[2, -3] > 0 else logits


def hinted_subject(picture: Picture, hints: Hints, scale: Tensor) -> Tensor:
    """Logits `[h, w]` of what the hints point at. `scale` `[2]` takes their x and y to SAM's size."""
    points = torch.tensor([hints.points]) * scale if hints.points else None
    boxes = torch.tensor([hints.box]) * scale.repeat(2) if hints.box else None
    return picture.predict(points, torch.tensor([hints.labels]), boxes)[0][0, 0]
