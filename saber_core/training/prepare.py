"""Fill the cache from a user's videos and captions, and list what cannot be used."""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
from .batches import one_thread
from .cache import Cache, CachedClips, decode_clip, write_clip, write_text
from .config import TrainConfig
from .index import Entry, Problem, read_index, report


def prepare_clips(
    config: TrainConfig,
    cache: Cache,
    vae: Any,
    load_text_encoder: Callable[[], Any],
    hashes: Mapping[str, str],
    dit: Any,
    accelerator: Accelerator,
) -> CachedClips:
    """The processes share the work. The text encoder is loaded only if a caption is new, and is gone on return."""
    found = read_index(Path(config.data), ignored=Path(config.out))
    problems = [item for item in found if isinstance(item, Problem)]
    entries = [item for item in found if isinstance(item, Entry)]
    bar = partial(tqdm, disable=not accelerator.is_main_process, delay=1)

    def mine(items: Iterable[Any]) -> list[Any]:
        return list(items)[accelerator.process_index :: accelerator.num_processes]

    files = dict(
        gather_object([(e, _clip_file(cache, e, config, hashes["vae"])) for e in bar(mine(entries), "hashing")])
    )
    problems += [Problem(entry.name, file) for entry, file in files.items() if isinstance(file, str)]
    clips = {entry: files[entry] for entry in entries if isinstance(files[entry], Path)}
    texts = {text: cache.text_file(text, hashes["text_encoder"]) for text in ["", *(e.caption for e in clips)]}

    failures: dict[Path, str] = {}
    new_texts = [(caption, file) for caption, file in mine(texts.items()) if not file.exists()]
    if new_texts and clips:
        failures |= _encode_texts(bar(new_texts, "encoding captions"), load_text_encoder)
    sources = {file: entry.video for entry, file in clips.items()}
    new_clips = [(video, file) for file, video in mine(sources.items()) if not file.exists()]
    failures |= _encode_clips(new_clips, config, vae, bar)
    failures = dict(gather_object(list(failures.items())))

    pairs = []
    for entry, clip in clips.items():
        if reason := failures.get(clip) or failures.get(texts[entry.caption]):
            problems.append(Problem(entry.name, reason))
        else:
            pairs.append((clip, texts[entry.caption]))
    report(problems, len(pairs), config.data, accelerator.print)
    prepared = CachedClips(pairs, texts[""], dit.text_len)
    if prepared.empty_text.shape[1] != dit.text_dim:
        raise SaberError("text_encoder does not belong to base. Give the one that base was trained with.")
    return prepared


def _clip_file(cache: Cache, entry: Entry, config: TrainConfig, vae_hash: str) -> Path | str:
    try:
        return cache.clip_file(entry.video, config, vae_hash)
    except PermissionError as error:
        return f"it cannot be read ({error})."


def _encode_texts(captions: Iterable[tuple[str, Path]], load_text_encoder: Callable[[], Any]) -> dict[Path, str]:
    failures = {}
    with encoding_text(load_text_encoder) as encode:
        for caption, file in captions:
            try:
                embedding = encode(caption)
            except SaberError as error:
                failures[file] = str(error)
            else:
                write_text(file, embedding)
    return failures


def _encode_clips(videos: Sequence[tuple[Path, Path]], config: TrainConfig, vae: Any, bar: Any) -> dict[Path, str]:
    failures = {}
    decoded: DataLoader[Any] = DataLoader(
        [video for video, _ in videos],  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=partial(decode_clip, config=config),
        num_workers=min(config.workers, len(videos)),
        worker_init_fn=one_thread,
    )
    for (_, file), result in zip(videos, bar(decoded, "encoding clips"), strict=True):
        if isinstance(result, str):
            failures[file] = result
        else:
            frames, packed = result
            with torch.no_grad():
                write_clip(file, encode_video(vae, frames / 255)[0], packed)
    return failures
