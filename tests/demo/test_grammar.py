"""A prompt is read rightly or refused."""

import pytest

from saber_r2v.saber_core.demo.grammar import Mention, Prompt, parse
from saber_r2v.saber_core.errors import SaberError

ONE, LEFT, RIGHT = Mention(), Mention(None, "left"), Mention(None, "right")


@pytest.mark.parametrize(
    ("words", "meaning", "ignored"),
    [
        ("", Prompt([]), []),
        ("An astronaut moving to the right, on grass.", Prompt([ONE], "right", "grass"), []),
        ("a cup of coffee on the left, standing still at night", Prompt([LEFT], "still", "night"), ["of coffee"]),
        (
            "a red toy robot on the right and a cat in the center, walking left, in the scene",
            Prompt([Mention("red", "right"), Mention(None, "middle")], "left", "scene"),
            [],
        ),
        ("a robot in a red hat", Prompt([ONE]), ["in a red hat"]),
        ("on the left a cup", Prompt([LEFT]), []),
        ("On the left, a cup. On the right, a blue giraffe", Prompt([LEFT, Mention("blue", "right")]), []),
        ("a giraffe dancing on green grass", Prompt([ONE], None, "grass"), ["dancing"]),
        ("a water bottle turning around in a studio", Prompt([ONE], "turning", "studio"), []),
        ("a red and white ball coming closer", Prompt([Mention("red")], "closer"), []),
        ("an orange, high quality, 4k", Prompt([ONE]), ["high quality", "4k"]),
        ("a cat facing left, not moving up", Prompt([ONE]), ["facing left", "not moving up"]),
        ("a cat sitting down, close-up", Prompt([ONE]), ["sitting down", "close-up"]),
        ("a cat standing to the left", Prompt([LEFT]), []),
        ("a robot in a hat on the left and a cat on the right", Prompt([LEFT, RIGHT]), ["in a hat"]),
        ("robot moving left on snow", Prompt([ONE], "left", "snow"), []),
        ("cat and dog, moving up", Prompt([ONE, ONE], "up"), []),
        ("A cup, robot and dog", Prompt([ONE] * 3), []),
        ("a cup, robot, and dog, high quality", Prompt([ONE] * 3), ["high quality"]),
        ("a dog walking left to right", Prompt([ONE], "right"), []),
        ("a dog runs from the right to the left, on sand", Prompt([ONE], "left", "sand"), []),
        ("Cinematic, a cup and a robot", Prompt([ONE, ONE]), ["cinematic"]),
        ("a cat in the top right corner", Prompt([ONE]), ["in the top right corner"]),
        ("a bird on a branch, snow", Prompt([ONE], None, "snow"), ["on a branch"]),
        ("blurry, low quality, watermark", Prompt([]), ["blurry", "low quality", "watermark"]),
    ],
)
def test_prompts_are_read(words, meaning, ignored):
    assert (parse(words), parse(words).ignored) == (meaning, ignored)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a cat chasing a dog", "one subject or two"),
        ("a cat next to a dog", "one subject or two"),
        ("a robot with a hat and a scarf", "part of the one before"),
        ("two cats on snow", "several subjects"),
        ("a cat moving left and a dog moving right", "two motions"),
        ("a cat coming from the left", "a place or a motion"),
        ("a cat on the left and a dog on the left", "same place"),
        ("a cup and a dog, from left to right", "a place or a motion"),
        ("a cat on grass at night", "two backgrounds"),
        ("a cat and a dog and a cup and a hat", "at most 3"),
    ],
)
def test_what_could_be_misread_is_refused(words, cause):
    with pytest.raises(SaberError, match=cause):
        parse(words).check()
