"""Fill the cache from a user's videos and captions, and list what cannot be used."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch.utils.data import DataLoader
from tqdm import tqdm

from ..errors import SaberError
from ..host.encoders import encoding_text
from ..host.latents import encode_video
from .batches import in_workers, one_thread
from .cache import Cache, CachedClips, is_whole, write_clip, write_text
from .config import TrainConfig
from .decoder import Decoder, Wanted
from .index import Problem, report
from .samples import Span
from .shots import by_video, entries_of, files_of_format_1, plan, scan, videos_in
from .video import rate_for


def prepare_clips(
    config: TrainConfig,
    cache: Cache,
    vae: Any,
    load_text_encoder: Callable[[], Any],
    hashes: Mapping[str, str],
    dit: Any,
    accelerator: Accelerator,
    prompts: Sequence[str] = (),
) -> CachedClips:
    """The processes share the work. The text encoder is loaded only for new captions or `prompts`, and then freed."""
    quiet = not accelerator.is_main_process
    bar = partial(tqdm, disable=quiet, delay=1)

    def mine(items: Iterable[Any]) -> list[Any]:
        return list(items)[accelerator.process_index :: accelerator.num_processes]

    found = entries_of(config, accelerator.print)
    scenes = scan(mine(videos_in(found)), cache, config, quiet)
    scenes = dict(gather_object(list(scenes.items())))
    footage = plan(found, scenes, config)
    captions = ["", *prompts, *(shot.entry.caption for shot in footage.shots)]
    texts = {caption: cache.text_file(caption, hashes["text_encoder"]) for caption in captions}
    if footage.shots and (new_texts := [item for item in mine(texts.items()) if not is_whole(item[1])]):
        with encoding_text(load_text_encoder) as encode:
            for caption, file in bar(new_texts, "encoding captions"):
                write_text(file, encode(caption))

    wanted: dict[Path, Wanted] = {}
    named = []
    for video, shots in by_video(footage.shots).items():
        video_hash = cache.hash_of(video)
        for shot, ticks in ((one, ticks) for one in shots for ticks in one.clips):
            file = cache.clip_file(video_hash, ticks, shot.framing, config.fps, hashes["vae"])
            wanted.setdefault(video, {})[file] = ticks, shot.framing
            rate = rate_for(video, config.fps)
            named.append((shot, Span(video_hash, ticks.start / rate, ticks.stop / rate), file))
    new = {video: {f: clip for f, clip in clips.items() if not is_whole(f)} for video, clips in mine(wanted.items())}
    failures = dict(gather_object(list(_encode_clips(new, config, vae, bar))))

    problems = footage.problems + [Problem(str(video), reason) for video, reason in failures.items()]
    usable = [
        (shot.name, span, file, texts[shot.entry.caption])
        for shot, span, file in named
        if shot.entry.video not in failures
    ]
    report(problems, len(usable), config.data, accelerator.print)
    old_files = files_of_format_1(config, scenes) if config.old_shots else []
    files = [Span(cache.hash_of(video), 0, end) for video, end in old_files]
    prepared = CachedClips(usable, files, texts[""], dit.text_len)
    if prepared.empty_text.shape[1] != dit.text_dim:
        raise SaberError("text_encoder does not belong to base. Give the one that base was trained with.")
    return prepared


def _encode_clips(new: Mapping[Path, Wanted], config: TrainConfig, vae: Any, bar: Any) -> Iterator[tuple[Path, str]]:
    """Yields each video that failed, with the reason."""
    videos = [(video, clips) for video, clips in new.items() if clips]
    workers = min(config.workers, len(videos))
    decoded = DataLoader(Decoder(videos, config.fps), batch_size=None, **in_workers(workers, one_thread))
    for path, result in bar(decoded, "encoding clips", sum(len(clips) for _, clips in videos)):
        if isinstance(result, str):
            yield path, result
        else:
            frames, packed = result
            with torch.no_grad():
                write_clip(path, encode_video(vae, frames / 255)[0], packed)
