"""What the demo model does with subjects and scenes that it was never trained on."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..saber_core.demo.assets import MODEL
from ..saber_core.demo.build.clips import UNSEEN, Actor, Animation, backdrop
from ..saber_core.demo.build.subjects import Subject, draw_scene
from ..saber_core.demo.settings import SIDE
from ..saber_core.demo.stage import spots
from . import judge
from .demo_runner import DemoJob, DemoRunner, Video, options
from .trials import ALONE, GALLERY, MOTIONS, cutout, gallery, peers, reference, row, score, setting, single, subject

HALVES = slice(0, SIDE // 2), slice(SIDE // 2, SIDE)


def share(outcomes: Iterable[bool]) -> float:
    return float(np.mean(list(outcomes)))


def true_clip(number: int) -> Video:
    """What a perfect model would give for `single(number)`."""
    motion, background = setting(number)
    front = Subject(subject(number).colour, subject(number).outline, subject(number).view()[..., :3])
    animation = Animation(
        [Actor(front, "middle", np.array([0.5, 0.5]), ALONE)],
        motion,
        background,
        backdrop(background, SIDE, SIDE),
        SIDE / 3,
    )
    return Video(np.stack([animation.render(time) for time in np.linspace(0, 1, 5)]), 0)


def one_subject(runner: DemoRunner, count: int) -> None:
    found = score(runner.make([single(number) for number in range(count)]))
    others = [[reference(peers(number)[(number + 7) % GALLERY])] for number in range(count)]
    shuffled = score(runner.make([single(number, references=other) for number, other in enumerate(others)]))
    truth = score([true_clip(number) for number in range(count)])
    for name, scores in (("", found), (", references shuffled", shuffled), (", true clips", truth)):
        row(f"one subject: nearest of 32 by colour{name}", count, 1 / 32, scores.identity)
        row(f"one subject: nearest of 32 by pattern{name}", count, 1 / 32, scores.pattern)
        row(f"motion and background both followed{name}", count, 1 / 36, scores.prompt)
        row(f"outline IoU{name}", count, "", f"{scores.outline:.3f}")


def pair(number: int) -> tuple[int, int]:
    """Two subjects of one gallery. The training clips never pair two of the same main colour, so neither does this."""
    following = [peers(number)[(number + step) % GALLERY] for step in range(1, GALLERY)]
    return number, next(other for other in following if subject(other).colour != subject(number).colour)


def pair_job(number: int, places: tuple[str, str] = ("left", "right"), placed: bool = False) -> DemoJob:
    """The nodes put `placed` references where the prompt says. Others both stay in the centre."""
    subjects = list(zip(pair(number), places, strict=True))
    clauses = " and ".join(f"a {subject(n).colour} subject on the {place}" for n, place in subjects)
    references = [cutout(n) if placed else reference(n) for n, _ in subjects]
    return DemoJob(f"{clauses}, moving up, on {setting(number)[1]}", references, number)


def both_appear(frame: np.ndarray, both: tuple[int, int]) -> bool:
    return {gallery(peers(both[0])).nearest(frame, half) for half in HALVES} == {n % GALLERY for n in both}


def stand(frame: np.ndarray, left: int, right: int) -> bool:
    on_left, on_right = (gallery(peers(left)).likeness(frame, half) for half in HALVES)
    left, right = left % GALLERY, right % GALLERY
    return bool(on_left[left] > on_left[right] and on_right[right] > on_right[left])


def both_where_asked(frame: np.ndarray, number: int) -> bool:
    return both_appear(frame, pair(number)) and stand(frame, *pair(number))


def two_subjects(runner: DemoRunner, count: int) -> None:
    pairs = [pair(number) for number in range(count)]

    def frames(places: tuple[str, str], placed: bool = False) -> list[np.ndarray]:
        return [video.middle for video in runner.make([pair_job(number, places, placed) for number in range(count)])]

    asked, swapped, placed = frames(("left", "right")), frames(("right", "left")), frames(("left", "right"), True)
    # The prompt names each subject's colour, so guessing among those of that colour is the chance to beat.
    alike = [[sum(subject(o).colour == subject(n).colour for o in peers(n)) for n in both] for both in pairs]
    chance = float(np.mean(1 / np.prod(alike, axis=1)))
    row("two subjects, references centred: both appear", count, chance, share(map(both_appear, asked, pairs)))
    for name, made in (("references centred", asked), ("placed by the nodes", placed)):
        right = map(both_where_asked, made, range(count))
        row(f"two subjects, {name}: each is recognised, where the prompt says", count, chance / 2, share(right))
    follows = (stand(a, *both) and stand(b, *both[::-1]) for a, b, both in zip(asked, swapped, pairs, strict=True))
    row("swapping left and right swaps them", count, 1 / 4, share(follows))


def scenes(runner: DemoRunner, count: int) -> None:
    pictures = [draw_scene(np.random.default_rng([UNSEEN, n, SIDE]), SIDE) for n in range(peers(count - 1).stop)]
    prompts = [f"a subject {MOTIONS[setting(number)[0]]}, in the scene" for number in range(count)]
    videos = runner.make(
        [
            DemoJob(prompts[n], [reference(n, spots(["middle"], scene=True)[0].size), pictures[n]], n)
            for n in range(count)
        ]
    )
    nearest = [judge.nearest_scene(videos[n].middle, [pictures[other] for other in peers(n)]) for n in range(count)]
    row("scene: nearest of 32", count, 1 / 32, share(found == n % GALLERY for n, found in enumerate(nearest)))


def views(runner: DemoRunner, count: int) -> None:
    prompts = [f"a {subject(n).colour} subject turning around, on {setting(n)[1]}" for n in range(count)]
    for name, turns in (("front alone", [0.0]), ("front and back", [0.0, 1.0])):
        videos = runner.make(
            [DemoJob(prompts[n], [reference(n, turn=turn) for turn in turns], n) for n in range(count)]
        )
        backs = [gallery(peers(n), 1.0).nearest(video.frames[-1]) == n % GALLERY for n, video in enumerate(videos)]
        row(f"{name}: one subject in the video", count, "", share(len(judge.subjects(v.middle)) == 1 for v in videos))
        row(f"{name}: last frame is nearest to its back, of 32", count, 1 / 32, share(backs))


def many_references(runner: DemoRunner, count: int) -> None:
    scales = np.roll(np.linspace(0.6, 0.9, 12), -6)
    row("references", "videos", "nearest by colour", "nearest by pattern", "prompt followed")
    for amount in (1, 4, 8, 12):
        jobs = [single(n, references=[reference(n, scale) for scale in scales[:amount]]) for n in range(count)]
        scores = score(runner.make(jobs))
        row(amount, count, scores.identity, scores.pattern, scores.prompt)


def strengths(runner: DemoRunner, count: int) -> None:
    """Two references stand on one spot, and the prompt asks for one subject."""
    pairs = [pair(number) for number in range(count)]
    for text in ("4, 0.25", "0.25, 4"):
        videos = runner.make([single(a, references=[reference(a), reference(b)], strengths=text) for a, b in pairs])
        likeness = [gallery(peers(a)).likeness(video.middle) for video, (a, _) in zip(videos, pairs, strict=True)]
        first = share(like[a % GALLERY] > like[b % GALLERY] for like, (a, b) in zip(likeness, pairs, strict=True))
        row(f"strengths {text}: nearer to the first reference", count, 1 / 2, first)


def start_frames(runner: DemoRunner, count: int) -> None:
    """Each video continues its true clip's first five frames."""
    clips = [true_clip(number).frames for number in range(count)]
    videos = runner.make([single(n, start_frames=clips[n][[0, 0, 0, 0, 1]]) for n in range(count)])

    def steps(frames: np.ndarray) -> np.ndarray:
        centres = [np.argwhere(judge.foreground(frame)).mean(axis=0) for frame in frames]
        return np.linalg.norm(np.diff(centres, axis=0), axis=1)

    errors = [
        np.square(video.frames[:2] - clip[:2].astype(float)).mean() for video, clip in zip(videos, clips, strict=True)
    ]
    row(
        "start frames: PSNR to the given ones", count, "", f"{np.mean(10 * np.log10(255**2 / np.array(errors))):.1f} dB"
    )
    jumps = [abs(moved[1] - moved[0]) for moved in (steps(video.frames) for video in videos)]
    row(
        "start frames: change of speed after them, pixels in 4 frames",
        count,
        "",
        f"mean {np.mean(jumps):.1f}, most {max(jumps):.1f}",
    )


CLAIMS = {
    claim.__name__: claim
    for claim in (one_subject, two_subjects, scenes, views, strengths, start_frames, many_references)
}


def main(words: list[str]) -> None:
    parser = options(__doc__, count=32)
    parser.add_argument("--model", type=Path, default=MODEL, help="other weights, such as the first stage's")
    parser.add_argument("--only", nargs="+", choices=CLAIMS, default=list(CLAIMS))
    args = parser.parse_args(words)
    runner = DemoRunner(args.workers, args.bf16, model=args.model)
    row("claim", "videos", "chance", "measured")
    for name in args.only:
        CLAIMS[name](
            runner, args.count // 2 if name in ("strengths", "start_frames", "many_references") else args.count
        )
