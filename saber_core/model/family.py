"""What differs between the kinds of weights that the nodes run."""

from dataclasses import dataclass

from ..errors import SaberError

GREY = 0.5
WHITE = 1.0
MAX_REFERENCES = 16


@dataclass(frozen=True)
class Family:
    name: str
    channels: int
    """Input channels of the DiT: 36 with the mask and `z_zero` channels, 16 without."""
    fill: float
    """Grey level of background and padding."""
    attention_mask: bool
    """Whether tokens outside the subject are dropped."""
    zeroed_none_pass: bool
    """Whether guidance's `none` pass sees zeroed references rather than no reference tokens."""
    max_references: int

    def check_count(self, count: int) -> None:
        if count == 0:
            raise SaberError("references: none is connected, or all are muted. Connect a picture to reference0.")
        if count > self.max_references:
            raise SaberError(
                f"references: got {count}, and the limit for the {self.name} family is {self.max_references}. "
                "Each image of a batch and each frame of an animation counts as one. Remove some: "
                "quality falls near 12 references, and above 4 for Phantom."
            )


SABER = Family("saber", 36, GREY, attention_mask=True, zeroed_none_pass=False, max_references=MAX_REFERENCES)
PHANTOM = Family("phantom", 16, WHITE, attention_mask=False, zeroed_none_pass=True, max_references=4)
FAMILIES = {family.name: family for family in (SABER, PHANTOM)}
