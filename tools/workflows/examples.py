"""What the templates show: sample pictures, with prompts that describe them."""

from dataclasses import dataclass

from .parts import SamplePicture

ASTRONAUT = SamplePicture("saber_astronaut.jpg")
CUP, CAT = SamplePicture("saber_coffee.jpg"), SamplePicture("saber_cat.jpg")
LAUNCH_PAD = SamplePicture("saber_launch_pad.jpg", is_scene=True)
FRONT, BACK = SamplePicture("saber_robot_front.png"), SamplePicture("saber_robot_back.png")

WOMAN = "woman with short blond hair in an orange flight suit"
WAN_NEGATIVE = (
    "色调艳丽，过曝，静态，细节模糊不清，字幕，风格，作品，画作，画面，静止，整体发灰，"
    "最差质量，低质量，JPEG压缩残留，丑陋的，残缺的，多余的手指，画得不好的手部，画得不好的脸部，"
    "畸形的，毁容的，形态畸形的肢体，手指融合，静止不动的画面，杂乱的背景，三条腿，背景人很多，倒着走"
)
"""Wan's own setting, which the public models were tuned with."""

MUTE = "Describe every reference in the prompt. To leave one out, mute its Load Reference (Ctrl+M)."
VIEWS = "Give each view its own socket, and describe them in the prompt as one subject."
SCENE = "A reference in `scene` mode is not cut out: the whole photo is the setting."


@dataclass(frozen=True)
class Example:
    title: str
    pictures: list[SamplePicture]
    text: str
    """`{0}`, `{1}` and so on stand where a model that names its references wants them named."""
    tip: str

    def prompt(self, naming: str = "", first: int = 0) -> str:
        return self.text.format(*(naming.format(first + index) for index in range(len(self.pictures))))


ONE_SUBJECT = Example(
    "one subject",
    [ASTRONAUT],
    f"A {WOMAN}{{0}} walks through a bright aircraft hangar and waves at the camera. Medium shot.",
    "Describe the reference in the prompt.",
)
THREE_SUBJECTS = Example(
    "three subjects",
    [ASTRONAUT, CUP, CAT],
    f"A {WOMAN}{{0}} sits at a sunlit kitchen table. She lifts a red espresso cup{{1}} from its red saucer and takes a "
    "sip, while a tabby cat with green eyes{2} sits on the table and watches her. Medium shot, steady camera.",
    MUTE,
)
TWO_VIEWS = Example(
    "two views",
    [FRONT, BACK],
    "A blue toy robot with a yellow chest panel{0} stands on a wooden desk. It waves, then turns all the way round, "
    "showing the red backpack on its back{1}. Soft daylight, steady camera.",
    VIEWS,
)
IN_A_SCENE = Example(
    "a subject in a scene",
    [ASTRONAUT, LAUNCH_PAD],
    f"A {WOMAN}{{0}} walks towards the camera and smiles. Behind her a rocket stands on its floodlit launch pad{{1}} "
    "at dusk. The camera slowly pulls back.",
    SCENE,
)
