"""A shot's caption from a few of its frames, by any of transformers' image-text models."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from ..errors import SaberError
from ..files import one_line

DEFAULT_MODEL = "Qwen/Qwen3-VL-8B-Instruct"
"""It is Apache-2.0, needs no code of its own, and its weights take 17.5 GB in bf16."""
FRAMES = 3
MOST_TOKENS = 160
QUESTION = (
    "These are frames of one video shot, in order. Describe the shot in two or three plain sentences: each subject and "
    "how it looks, what it does, the setting, and how the camera frames it and moves. Do not mention the frames."
)


class Captioner:
    def __init__(self, name: str, device: torch.device) -> None:
        # Imported here because it takes seconds, which a mistake in the arguments should not have to wait for.
        from transformers import AutoModelForImageTextToText, AutoProcessor

        dtype = torch.float32 if device.type == "cpu" else "auto"
        try:
            self._processor = AutoProcessor.from_pretrained(name, trust_remote_code=False)
            self._model = AutoModelForImageTextToText.from_pretrained(
                name, dtype=dtype, device_map=device, trust_remote_code=False, use_safetensors=True
            )
        except (OSError, ValueError, ImportError) as error:
            raise SaberError(
                f"Cannot load an image-text model from {name!r}. Give a hub name such as {DEFAULT_MODEL}, or a "
                f"folder. {one_line(str(error)):.400}"
            ) from None
        if not getattr(self._processor, "chat_template", None):
            raise SaberError(f"{name} takes no instructions. Give a chat model, such as {DEFAULT_MODEL}.")
        # Some cut each frame into many tiles, which multiplies the time.
        self._processor.image_processor.do_image_splitting = False

    @torch.inference_mode()
    def describe(self, frames: Sequence[np.ndarray] | np.ndarray) -> str:
        content = [{"type": "image", "image": Image.fromarray(frame)} for frame in frames]
        chat = [{"role": "user", "content": [*content, {"type": "text", "text": QUESTION}]}]
        inputs = self._processor.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        ).to(self._model.device, self._model.dtype)
        tokens = self._model.generate(**inputs, max_new_tokens=MOST_TOKENS, do_sample=False)[0]
        answer = tokens[inputs["input_ids"].shape[1] :]
        text = one_line(self._processor.decode(answer, skip_special_tokens=True))
        if len(answer) == MOST_TOKENS and "." in text:  # It was cut off in a sentence.
            text = text[: text.rindex(".") + 1]
        return text.lstrip("=+-@ ")  # A spreadsheet would take these for a formula.
