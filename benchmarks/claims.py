"""What the demo model does with subjects and scenes that it was never trained on."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from ..saber_core.demo.assets import MODEL
from ..saber_core.demo.build.clips import UNSEEN, Actor, Animation, backdrop
from ..saber_core.demo.build.subjects import Subject, draw_scene
from ..saber_core.demo.settings import SIDE
from ..saber_core.demo.stage import spots
from . import judge
from .demo_runner import DemoJob, DemoRunner, Video, options
from .paste import Paster
from .trials import (
    ALONE,
    GALLERY,
    MOTIONS,
    cutout,
    gallery,
    peers,
    reference,
    row,
    score,
    setting,
    single,
    subject,
    upright_subject,
)

Runner = DemoRunner | Paster
HALVES = slice(0, SIDE // 2), slice(SIDE // 2, SIDE)
PLACE_WORDS = {"left": " on the left", "middle": "", "right": " on the right"}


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


def one_subject(runner: Runner, count: int) -> None:
    found = score(runner.make([single(number) for number in range(count)]))
    others = [[reference(peers(number)[(number + 7) % GALLERY])] for number in range(count)]
    shuffled = score(runner.make([single(number, references=other) for number, other in enumerate(others)]))
    truth = score([true_clip(number) for number in range(count)])
    for name, scores in (("", found), (", references shuffled", shuffled), (", true clips", truth)):
        row(f"one subject: nearest of 32 by colour{name}", count, 1 / 32, scores.identity)
        row(f"one subject: nearest of 32 by pattern{name}", count, 1 / 32, scores.pattern)
        row(f"motion and background both followed{name}", count, 1 / 36, scores.prompt)
        row(f"outline IoU{name}", count, "", f"{scores.outline:.3f}")


def poses(runner: Runner, count: int) -> None:
    """The reference differs from its subject in one way, so that pasting it gives the wrong picture."""
    for name, posed in (("place", at_another_place), ("size", at_another_size), ("tilt", tilted)):
        trials = [posed(number) for number in range(count)]
        prompts = [
            f"a subject{PLACE_WORDS[true.place]}, standing still, on {setting(number)[1]}"
            for number, (true, _) in enumerate(trials)
        ]
        videos = runner.make([DemoJob(prompts[n], [on_nothing(given)], n) for n, (_, given) in enumerate(trials)])
        redrawn, recognised = [], []
        for number, (video, actors) in enumerate(zip(videos, trials, strict=True)):
            to_truth, to_paste = (np.square(video.middle - on_backdrop(actor, number)).mean() for actor in actors)
            among = posed_gallery(posed, peers(number))
            redrawn.append(to_truth < to_paste)
            recognised.append(among.nearest_pattern(video.middle) == number % GALLERY)
        row(f"reference at another {name}: nearer to the true frame than to a paste", count, "", share(redrawn))
        row("the same, and nearest of 32 by pattern", count, "", share(np.logical_and(redrawn, recognised)))


@cache
def posed_gallery(posed: Callable[[int], tuple[Actor, Actor]], numbers: range) -> judge.Gallery:
    return judge.Gallery([on_nothing(posed(number)[0]) for number in numbers])


def standing(figure: Subject, place: str) -> Actor:
    (spot,) = spots([place])
    return Actor(figure, place, np.array([spot.x, 0.5]), spot.size)


def at_another_place(number: int) -> tuple[Actor, Actor]:
    """Like the next two: the subject as the prompt asks for it, and as its reference shows it."""
    asked, given = ("left", "right") if number % 2 else ("right", "left")
    return standing(subject(number), asked), standing(subject(number), given)


def at_another_size(number: int) -> tuple[Actor, Actor]:
    true = standing(subject(number), "middle")
    return true, replace(true, size=true.size * 0.6)


def tilted(number: int) -> tuple[Actor, Actor]:
    true = standing(upright_subject(number), "middle")
    return true, replace(true, tilt=20 if number % 2 else -20)


def on_nothing(actor: Actor) -> np.ndarray:
    canvas = np.zeros((SIDE, SIDE, 4), np.uint8)
    actor.paste(canvas)
    return canvas


def on_backdrop(actor: Actor, number: int) -> np.ndarray:
    frame = backdrop(setting(number)[1], SIDE, SIDE).copy()
    actor.paste(frame)
    return frame.astype(float)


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


def two_subjects(runner: Runner, count: int) -> None:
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


def scenes(runner: Runner, count: int) -> None:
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


def views(runner: Runner, count: int) -> None:
    prompts = [f"a {subject(n).colour} subject turning around, on {setting(n)[1]}" for n in range(count)]
    for name, turns in (("front alone", [0.0]), ("front and back", [0.0, 1.0])):
        videos = runner.make(
            [DemoJob(prompts[n], [reference(n, turn=turn) for turn in turns], n) for n in range(count)]
        )
        turned = [
            gallery(peers(n)).nearest(video.frames[0])
            == gallery(peers(n), 1.0).nearest(video.frames[-1])
            == n % GALLERY
            for n, video in enumerate(videos)
        ]
        row(f"{name}: one subject in the video", count, "", share(len(judge.subjects(v.middle)) == 1 for v in videos))
        row(f"{name}: first nearest to its front, and last to its back", count, "", share(turned))


def many_references(runner: Runner, count: int) -> None:
    scales = np.roll(np.linspace(0.6, 0.9, 12), -6)
    row("references", "videos", "nearest by colour", "nearest by pattern", "prompt followed")
    for amount in (1, 4, 8, 12):
        jobs = [single(n, references=[reference(n, scale) for scale in scales[:amount]]) for n in range(count)]
        scores = score(runner.make(jobs))
        row(amount, count, scores.identity, scores.pattern, scores.prompt)


def strengths(runner: Runner, count: int) -> None:
    """Two references stand on one spot, and the prompt asks for one subject."""
    pairs = [pair(number) for number in range(count)]
    for text in ("4, 0.25", "0.25, 4"):
        videos = runner.make([single(a, references=[reference(a), reference(b)], strengths=text) for a, b in pairs])
        likeness = [gallery(peers(a)).likeness(video.middle) for video, (a, _) in zip(videos, pairs, strict=True)]
        first = share(like[a % GALLERY] > like[b % GALLERY] for like, (a, b) in zip(likeness, pairs, strict=True))
        row(f"strengths {text}: nearer to the first reference", count, 1 / 2, first)


def start_frames(runner: Runner, count: int) -> None:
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
    for claim in (
        one_subject,
        poses,
        two_subjects,
        scenes,
        views,
        strengths,
        start_frames,
        many_references,
    )
}


def main(words: list[str]) -> None:
    parser = options(__doc__, count=32)
    parser.add_argument("--model", type=Path, default=MODEL, help="other weights, such as the first stage's")
    parser.add_argument("--only", nargs="+", choices=CLAIMS, default=list(CLAIMS))
    parser.add_argument("--paste", action="store_true", help="score the baseline, which pastes the references")
    args = parser.parse_args(words)
    runner = Paster() if args.paste else DemoRunner(args.workers, args.bf16, model=args.model)
    row("claim", "videos", "chance", "measured")
    for name in args.only:
        CLAIMS[name](
            runner, args.count // 2 if name in ("strengths", "start_frames", "many_references") else args.count
        )
