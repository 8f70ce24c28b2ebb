"""Show a run at work: the progress bar, TensorBoard, the held-out loss and sample videos."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from einops import rearrange, reduce
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ..errors import SaberError
from ..host.euler import integrate
from ..host.latents import decode_video
from ..host.video_writer import write_video
from ..model.family import GREY
from ..sampling.schedule import shifted
from .augment import greyed
from .batches import HELD_OUT, Batch, Batches
from .config import TrainConfig
from .objective import Objective
from .optimizers import learning_rate

HELD_OUT_DRAWS = 4
SAMPLE_STEPS = 20
SAMPLE_CFG = 3.0
FLUSH_SECONDS = 1.0


class Monitor:
    """Every process calls every method, since a sharded model needs them all. Only the first one writes."""

    def __init__(self, config: TrainConfig, objective: Objective, accelerator: Accelerator, done: int) -> None:
        self.config, self.objective, self.accelerator = config, objective, accelerator
        main = accelerator.is_main_process
        self.board = SummaryWriter(str(Path(config.out) / "logs"), purge_step=done + 1) if main else None
        self.bar = tqdm(total=config.steps, initial=done, desc="training", unit="step", disable=not main)
        self.fixed_batches = Batches(objective.clips, config, HELD_OUT)
        self.pending: list[tuple[int, Tensor, float]] = []
        self.flushed = time.monotonic()

    def record(self, step: int, loss: Tensor, gradient_norm: Tensor, waiting_share: float) -> None:
        """Reading a number stalls the GPU, so fast steps are read a second's worth at a time."""
        self.pending.append((step, self.accelerator.reduce(torch.stack([loss, gradient_norm]), "mean"), waiting_share))
        if self.accelerator.num_processes > 1 or time.monotonic() - self.flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Raises if any step since the last call was not finite. Call it before saving."""
        for step, numbers, waiting_share in self.pending:
            loss, norm = numbers.tolist()
            check_finite(loss + norm, step)
            rate = learning_rate(self.config, step)
            self._log(step, loss=loss, gradient_norm=norm, learning_rate=rate, waiting_for_data=waiting_share)
            self.bar.set_postfix(loss=f"{loss:.4f}", refresh=False)
        self.bar.update(len(self.pending))
        self.pending, self.flushed = [], time.monotonic()

    @torch.no_grad()
    def held_out_loss(self, step: int, indices: Sequence[int]) -> None:
        """With the same masks, times and noise at every call."""
        picks = [(index, index * HELD_OUT_DRAWS + draw) for index in indices for draw in range(HELD_OUT_DRAWS)]
        if picks:
            loss = float(torch.cat([self.objective.losses(self.fixed_batches[[pick]]) for pick in picks]).mean())
            self._log(step, held_out_loss=loss)
            if self.board:
                self.bar.write(f"step {step}: held-out loss {loss:.5f}")

    @torch.no_grad()
    def sample(self, step: int, index: int, sample_batches: Mapping[str, Batch]) -> None:
        """The user's jobs or, without any, one clip's caption and masked references."""
        for name, batch in (sample_batches or {"": self.fixed_batches[[(index, 0)]]}).items():
            self._render(step, name, batch.to(self.objective.device))

    def _render(self, step: int, name: str, batch: Batch) -> None:
        """A video that has its references beside it."""
        objective = self.objective
        _, noise, positive = objective.encode(batch)
        negative = positive._replace(text=objective.clips.empty_text[None].to(positive.text))

        def guided(x: Tensor, t: Tensor) -> Tensor:
            return torch.lerp(objective.velocity(x, t, negative), objective.velocity(x, t, positive), SAMPLE_CFG)

        times = [shifted(1 - number / SAMPLE_STEPS, self.config.shift) for number in range(SAMPLE_STEPS + 1)]
        latent = integrate(guided, noise, torch.tensor(times, device=objective.device))
        if self.board:
            video = decode_video(objective.vae, latent).float().cpu()
            frames = torch.cat([_grid(greyed(batch.pictures).cpu()).expand_as(video), video], dim=2)
            folder = Path(self.config.out) / "samples" / name
            folder.mkdir(parents=True, exist_ok=True)
            write_video(folder / f"step-{step:06d}.mp4", frames, self.config.fps)
            moments = torch.cat([frames[0], video[len(video) // 2], video[-1]], dim=1)
            self.board.add_image(f"sample/{name}".rstrip("/"), moments, step, dataformats="HWC")

    def close(self) -> None:
        self.bar.close()
        if self.board:
            self.board.close()

    def _log(self, step: int, **numbers: float) -> None:
        if self.board:
            for name, number in numbers.items():
                self.board.add_scalar(name, number, step)


def check_finite(number: float, step: int) -> None:
    if not math.isfinite(number):
        raise SaberError(
            f"the loss, its gradient or a weight is not finite at step {step}, so the run stopped. The last save is "
            "untouched. Start a new run from it with a lower learning_rate, or with precision fp32."
        )


def _grid(pictures: Tensor) -> Tensor:
    """`[K, H, W, 3]` to one `[H, W, 3]` picture of them all."""
    side = math.ceil(math.sqrt(len(pictures)))
    cells = F.pad(pictures, (0, 0, 0, 0, 0, 0, 0, side * side - len(pictures)), value=GREY)
    whole = rearrange(cells, "(rows columns) h w c -> (rows h) (columns w) c", rows=side)
    return reduce(whole, "(h y) (w x) c -> h w c", "mean", y=side, x=side)
