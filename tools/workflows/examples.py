"""What the templates show: sample pictures, with prompts that describe them."""

import re
from dataclasses import dataclass

from .parts import SamplePicture

ASTRONAUT = SamplePicture("saber_astronaut.jpg")
CUP, CAT = SamplePicture("saber_coffee.jpg"), SamplePicture("saber_cat.jpg")
LAUNCH_PAD = SamplePicture("saber_launch_pad.jpg", is_scene=True)
FRONT, BACK = SamplePicture("saber_robot_front.png"), SamplePicture("saber_robot_back.png")

WOMAN = "woman with short blond hair in an orange flight suit"
MENTIONS = "In the prompt, put `@0` after the words for reference0, and so on."
MUTE = f"{MENTIONS} To leave one out, mute its Load Reference (Ctrl+M), and take it out of the prompt."
SCENE = f"{MENTIONS} A reference in `scene` mode is not cut out: the whole photo is the setting."


@dataclass(frozen=True)
class Example:
    title: str
    pictures: list[SamplePicture]
    text: str
    tip: str

    def naming(self, form: str, first: int = 0) -> str:
        """The text for a stock node, with each mention in that form."""
        return re.sub(r" @(\d)", lambda mention: form.format(first + int(mention[1])), self.text)


ONE_SUBJECT = Example(
    "one subject",
    [ASTRONAUT],
    f"A {WOMAN} @0 walks through a bright aircraft hangar and waves at the camera. Medium shot.",
    MENTIONS,
)
THREE_SUBJECTS = Example(
    "three subjects",
    [ASTRONAUT, CUP, CAT],
    f"A {WOMAN} @0 sits at a sunlit kitchen table. She lifts a red espresso cup @1 from its red saucer and takes a "
    "sip, while a tabby cat with green eyes @2 sits on the table and watches her. Medium shot, steady camera.",
    MUTE,
)
IN_A_SCENE = Example(
    "a subject in a scene",
    [ASTRONAUT, LAUNCH_PAD],
    f"A {WOMAN} @0 walks towards the camera and smiles. Behind her a rocket stands on its floodlit launch pad @1 "
    "at dusk. The camera slowly pulls back.",
    SCENE,
)
