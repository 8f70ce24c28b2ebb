"""What differs between the kinds of weights that the nodes run. Only `saber` is the paper's method."""

from dataclasses import dataclass, field, replace

from ..errors import SaberError

GREY = 0.5
WHITE = 1.0
MAX_REFERENCES = 16
HUB = "https://huggingface.co"
WAN_UNIPC = "Wan's UniPC"
"""The solver in sampling/unipc.py, which is not among the host's."""
WAN_NEGATIVE = (
    "色调艳丽，过曝，静态，细节模糊不清，字幕，风格，作品，画作，画面，静止，整体发灰，"
    "最差质量，低质量，JPEG压缩残留，丑陋的，残缺的，多余的手指，画得不好的手部，画得不好的脸部，"
    "畸形的，毁容的，形态畸形的肢体，手指融合，静止不动的画面，杂乱的背景，三条腿，背景人很多，倒着走"
)
"""Wan's own setting, which the public models were tuned with."""


@dataclass(frozen=True)
class Settings:
    """How a family's authors sample it."""

    steps: int
    cfg: float
    reference_cfg: float
    shift: float = 5.0
    sampler_name: str = WAN_UNIPC
    width: int = 832
    height: int = 480
    length: int = 81
    fps: int = 16
    negative_prompt: str = WAN_NEGATIVE


@dataclass(frozen=True)
class Experts:
    boundary: float
    """The low-noise expert takes over below this noise level."""
    guidance: float
    """Both scales are multiplied by this from then on."""


@dataclass(frozen=True)
class Family:
    name: str
    settings: Settings = field(compare=False)
    settings_14b: Settings | None = field(default=None, compare=False)
    file_name: str = ""
    """A pattern that its files' names match. The public families all have plain Wan's tensor shapes."""
    downloads: tuple[str, ...] = ()
    """Where its weights are published as single files that the host can load."""
    prompt_prefix: str = ""
    """What training put before every prompt."""
    picture_word: str = ""
    """With a number from 0, what its prompts call a picture. Most families' prompts only describe them."""
    max_references: int = MAX_REFERENCES
    channels: int = 16
    """Input channels of the DiT: 36 with the mask and `z_zero` channels."""
    fill: float = WHITE
    """Grey level of background and padding."""
    attention_mask: bool = False
    """Whether tokens outside the subject are dropped."""
    start_frames: bool = False
    """Whether the weights were trained to begin a video with given frames."""
    zeroed_none_pass: bool = False
    """Whether guidance's `none` pass sees zeroed references rather than no reference tokens."""
    slots: int = 0
    """The references are made up to this many with zeros."""
    references_read_text: bool = True
    own_sizes: bool = False
    """Whether each reference keeps its own shape and has a source id, in place of being a frame after the video."""
    projected_guidance: bool = False
    experts: Experts | None = None

    def picture_name(self, number: int) -> str:
        return f"{self.picture_word}{number}"

    def check_count(self, count: int, sources: str = "") -> None:
        if count == 0:
            raise SaberError(
                "references: none is connected, or all are muted. "
                "Connect a picture to reference0, or mention a saved character."
            )
        check_limit(count, self.max_references, f" for the {self.name} family", sources)


def check_limit(count: int, limit: int = MAX_REFERENCES, whose: str = "", sources: str = "") -> None:
    if count > limit:
        raise SaberError(
            f"references: got {count}{sources and f' ({sources})'}, and the limit{whose} is {limit}. "
            "Each image of a batch and each frame of an animation counts as one. Remove some."
        )


SABER = Family("saber", Settings(50, 5.0, 1.0), channels=36, fill=GREY, attention_mask=True)
_THREE_PASSES = Settings(50, 7.5, 5.0)
PHANTOM = Family(
    "phantom",
    _THREE_PASSES,
    replace(_THREE_PASSES, length=121, fps=24),
    file_name="phantom",
    downloads=tuple(
        f"{HUB}/Kijai/WanVideo_comfy/resolve/main/Phantom-Wan-{size}.safetensors"
        for size in ("14B_fp8_e4m3fn", "1_3B_fp16")
    ),
    max_references=4,
    zeroed_none_pass=True,
)
BERNINI = Family(
    "bernini",
    Settings(40, 4.0, 4.5, width=848),
    file_name="bernini",
    downloads=tuple(
        f"{HUB}/Comfy-Org/Bernini-R/resolve/main/diffusion_models/{name}.safetensors"
        for name in (
            "wan2.1_bernini_1.3B_fp16",
            "wan2.2_bernini_r_high_noise_fp8_scaled",
            "wan2.2_bernini_r_low_noise_fp8_scaled",
        )
    ),
    prompt_prefix="You are a helpful assistant specialized in subject-to-video generation.",
    picture_word="image",
    max_references=8,
    own_sizes=True,
    projected_guidance=True,
    experts=Experts(boundary=0.875, guidance=0.8),
)
SKYREELS = Family(
    "skyreels",
    Settings(8, 1.0, 1.0, width=1280, height=720, length=121, fps=24, negative_prompt=""),
    file_name="skyreels.*(r2v|reference)",
    downloads=(
        f"{HUB}/Kijai/WanVideo_comfy_fp8_scaled/resolve/main/SkyReelsV3/"
        "Wan21_SkyReelsV3-R2V_fp8_scaled_mixed.safetensors",
    ),
    max_references=4,
    zeroed_none_pass=True,
    slots=4,
)
REFALIGN = Family(
    "refalign",
    replace(_THREE_PASSES, sampler_name="euler"),
    file_name="ref.?align",
    downloads=(f"{HUB}/gudaochangsheng/RefAlign-1.3B/resolve/main/diffusion_pytorch_model-refalign.safetensors",),
    zeroed_none_pass=True,
    references_read_text=False,
)
FAMILIES = {family.name: family for family in (SABER, PHANTOM, BERNINI, SKYREELS, REFALIGN)}
