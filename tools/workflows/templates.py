"""Every template: its weights, pictures, prompt, settings and note."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...saber_core.demo import settings as demo_settings
from ...saber_core.launch import sam
from .graph import Download, Node, Template
from .parts import Models, Picture, Prompt, assemble, conditioned, reference_rows, saber_sampling, sockets

HUB = "https://huggingface.co"
WAN = f"{HUB}/Comfy-Org/Wan_2.1_ComfyUI_repackaged/resolve/main/split_files"
KIJAI = f"{HUB}/Kijai/WanVideo_comfy/resolve/main"
SAM = Download("sams", sam.URL, saved_as=sam.FILE_NAME)
BIREFNET = Download(
    "background_removal", f"{HUB}/Comfy-Org/BiRefNet/resolve/main/background_removal/birefnet.safetensors"
)
UMT5 = Download("text_encoders", f"{WAN}/text_encoders/umt5_xxl_fp8_e4m3fn_scaled.safetensors")
VAE = Download("vae", f"{WAN}/vae/wan_2.1_vae.safetensors")
T2V = Download("diffusion_models", f"{WAN}/diffusion_models/wan2.1_t2v_1.3B_fp16.safetensors")
VACE = Download("diffusion_models", f"{WAN}/diffusion_models/wan2.1_vace_1.3B_fp16.safetensors")
PHANTOM = Download("diffusion_models", f"{KIJAI}/Phantom-Wan-14B_fp8_e4m3fn.safetensors")
LIGHTX2V = Download("loras", f"{KIJAI}/Lightx2v/lightx2v_T2V_14B_cfg_step_distill_v2_lora_rank64_bf16.safetensors")
BERNINI = Download(
    "diffusion_models", f"{HUB}/Comfy-Org/Bernini-R/resolve/main/diffusion_models/wan2.1_bernini_1.3B_fp16.safetensors"
)
ADAPTER = "saber.safetensors"  # what `saber train` ends with

ASTRONAUT, CUP, CAT = Picture("saber_astronaut.jpg"), Picture("saber_coffee.jpg"), Picture("saber_cat.jpg")
LAUNCH_PAD = Picture("saber_launch_pad.jpg", "scene")
ROBOT = [Picture("saber_robot_front.png"), Picture("saber_robot_back.png")]

WOMAN = "woman with short blond hair in an orange flight suit"
THREE_SUBJECTS = (
    f"A {WOMAN} sits at a sunlit kitchen table. She lifts a red espresso cup from its red saucer and takes a sip, "
    "while a tabby cat with green eyes sits on the table and watches her. Medium shot, steady camera."
)
TWO_VIEWS = (
    "A blue toy robot with a yellow chest panel stands on a wooden desk. It waves, then turns all the way round, "
    "showing the red backpack on its back. Soft daylight, steady camera."
)
IN_A_SCENE = (
    f"A {WOMAN} walks towards the camera and smiles. Behind her a rocket stands on its floodlit launch pad at dusk. "
    "The camera slowly pulls back."
)
NEGATIVE = "blurry, low quality, overexposed, still picture, subtitles, watermark, deformed hands, distorted face"

SIZE = {"width": 832, "height": 480}
VIDEO = {**SIZE, "length": 81}
SABER_SAMPLER = {"seed": 0, "steps": 50, "cfg": 5.0, "reference_cfg": 1.0, "shift": 5.0}
PHANTOM_SAMPLER = {"seed": 0, "steps": 50, "cfg": 7.5, "reference_cfg": 5.0, "shift": 5.0}
DRAFT_SAMPLER = {"seed": 0, "steps": 6, "cfg": 1.0, "reference_cfg": 1.0, "shift": 5.0, "sampler_name": "lcm"}
STOCK_SAMPLER = {"seed": 0, "steps": 40, "cfg": 5.0, "sampler_name": "uni_pc", "scheduler": "simple"}

MUTE = "Describe every reference in the prompt. To leave one out, mute its Load Image (Ctrl+M)."
VIEWS = "Give each view its own socket, and describe them in the prompt as one subject."
SCENE = "A reference in `scene` mode is not cut out: the whole photo is the setting."
DEMO_NOTE = (
    "**A miniature model that comes with the pack, not the paper's.** It was trained by Saber's method on made-up "
    "clips, and runs on a CPU.\n\n{tip}\n\nIt knows few words: *moving left / right / up / down, standing still, "
    "turning around, coming closer; on grass / sand / snow / water, at night, in a studio*. A word it does not know "
    f"gives the full list.\n\nSave [SAM ViT-B]({SAM.url}) as `models/sams/{SAM.name}`."
)
SABER_NOTE = (
    "**Nobody has published Saber weights.** This runs Wan 2.1 T2V 1.3B with an adapter that you train: copy the "
    f"`{ADAPTER}` that `saber train` writes into `models/loras`.\n\nFor a full checkpoint, put it in "
    "`models/diffusion_models`, choose it as `model_name` and set `adapter_name` to `none`.\n\n{tip}\n\n"
    "For weights that you can download, open a Phantom template."
)
PHANTOM_NOTE = (
    "**This runs Phantom-Wan 14B, a public model that is not Saber.** It takes up to four references.\n\n{tip}\n\n"
    f"For a smaller card, choose [Phantom-Wan 1.3B]({KIJAI}/Phantom-Wan-1_3B_fp16.safetensors) and set `fps` to 16."
)
DRAFT_NOTE = (
    "**A quick draft on Phantom-Wan 14B, a public model that is not Saber.** With the lightx2v LoRA it takes "
    f"{DRAFT_SAMPLER['steps']} steps of one pass each.\n\nLeave `cfg` and `reference_cfg` at 1; the negative prompt "
    f"is then unused. The LoRA fits the 14B model only.\n\n{MUTE}"
)
STOCK_SIZE = "Pad/Resize puts the cut-out on white at the video's size, so change `width` and `height` on both nodes."
VACE_NOTE = (
    "**This runs Wan 2.1 VACE 1.3B on ComfyUI's own nodes, not Saber.** The pack only prepares the picture.\n\n"
    f"VACE reads one picture and crops it to the video's shape. {STOCK_SIZE}"
)
BERNINI_NOTE = (
    "**This runs Bernini-R 1.3B on ComfyUI's own nodes, not Saber.** The pack only prepares the pictures: "
    "Pad/Resize puts each cut-out on white.\n\nIn the prompt, the references are `image0`, `image1` and so on."
)


def demo(name: str, title: str, pictures: Sequence[Picture], text: str, tip: str) -> Template:
    loader, segmenter = Node("SaberLoadDemo"), Node("SaberLoadSAM", sam_name=SAM)
    models = Models([loader, segmenter], loader[0], loader[1], loader[2], segmenter[0])
    prompt = Prompt.of(models, text, "")
    pad = {**demo_settings.SIZE, "crop_to_subject": True, "scale": demo_settings.SCALES[1]}
    rows = reference_rows(pictures, models, pad)
    video = {**demo_settings.SIZE, "length": demo_settings.LENGTH}
    steps = saber_sampling(models, prompt, rows, video, demo_settings.SAMPLER)
    return assemble(
        name, f"Demo model: {title}", DEMO_NOTE.format(tip=tip), models, prompt, rows, steps, demo_settings.FPS
    )


def one_of_two(picture: Picture, place: str) -> Picture:
    return replace(picture, pad={"scale": demo_settings.SCALES[2], "position": demo_settings.POSITIONS[place]})


def wan_models(*model: Node) -> Models:
    """`model` is a loader and what patches it."""
    clip, vae = Node("CLIPLoader", clip_name=UMT5, type="wan"), Node("VAELoader", vae_name=VAE)
    segmenter = Node("LoadBackgroundRemovalModel", bg_removal_name=BIREFNET)
    return Models([*model, clip, vae, segmenter], model[-1][0], clip[0], vae[0], segmenter[0])


def full_size(
    name: str,
    title: str,
    note: str,
    models: Models,
    pictures: Sequence[Picture],
    text: str,
    sampler: dict[str, Any],
    fps: int,
) -> Template:
    prompt = Prompt.of(models, text, NEGATIVE)
    rows = reference_rows(pictures, models)
    return assemble(name, title, note, models, prompt, rows, saber_sampling(models, prompt, rows, VIDEO, sampler), fps)


def saber(name: str, title: str, pictures: Sequence[Picture], text: str, tip: str) -> Template:
    models = wan_models(Node("SaberLoadModel", model_name=T2V, family="auto", adapter_name=ADAPTER))
    note = SABER_NOTE.format(tip=tip)
    return full_size(name, f"Your Saber adapter on Wan 1.3B: {title}", note, models, pictures, text, SABER_SAMPLER, 16)


def phantom_loader() -> Node:
    return Node("SaberLoadModel", model_name=PHANTOM, family="phantom", adapter_name="none")


def phantom(name: str, title: str, pictures: Sequence[Picture], text: str, tip: str) -> Template:
    models, note = wan_models(phantom_loader()), PHANTOM_NOTE.format(tip=tip)
    return full_size(name, f"Phantom 14B: {title}", note, models, pictures, text, PHANTOM_SAMPLER, 24)


def phantom_draft(name: str) -> Template:
    loader = phantom_loader()
    models = wan_models(loader, Node("LoraLoaderModelOnly", model=loader[0], lora_name=LIGHTX2V))
    title = "Phantom 14B with lightx2v: a quick draft"
    return full_size(name, title, DRAFT_NOTE, models, [ASTRONAUT, CUP, CAT], THREE_SUBJECTS, DRAFT_SAMPLER, 24)


def stock_parts(file: Download, pictures: Sequence[Picture], text: str) -> tuple[Models, Prompt, list[list[Node]]]:
    models = wan_models(Node("UNETLoader", unet_name=file))
    rows = reference_rows(pictures, models, {**SIZE, "crop_to_subject": True, "fill": "white"})
    return models, Prompt.of(models, text, NEGATIVE), rows


def stock_vace(name: str) -> Template:
    text = f"A {WOMAN} walks through a bright aircraft hangar and waves at the camera. Medium shot."
    models, prompt, rows = stock_parts(VACE, [ASTRONAUT], text)
    vace = Node("WanVaceToVideo", vae=models.vae, reference_image=rows[0][-1][0], **prompt.wires, **VIDEO)
    sampler = Node("KSampler", model=models.model, **conditioned(vace), **STOCK_SAMPLER)
    trim = Node("TrimVideoLatent", samples=sampler[0], trim_amount=vace[3])
    return assemble(name, "Stock VACE 1.3B: one subject", VACE_NOTE, models, prompt, rows, [vace, sampler, trim], 16)


def stock_bernini(name: str) -> Template:
    text = (
        f"The {WOMAN} from image0 sits at a sunlit kitchen table and drinks from the red espresso cup from image1. "
        "Medium shot, steady camera."
    )
    models, prompt, rows = stock_parts(BERNINI, [ASTRONAUT, CUP], text)
    references = sockets("reference_images.reference_image_", rows)
    bernini = Node("BerniniConditioning", vae=models.vae, **prompt.wires, **references, **VIDEO)
    steps = [bernini, Node("KSampler", model=models.model, **conditioned(bernini), **STOCK_SAMPLER)]
    return assemble(name, "Stock Bernini 1.3B: two subjects", BERNINI_NOTE, models, prompt, rows, steps, 16)


TEMPLATES = [
    demo("demo", "one subject", [CAT], "a cat coming closer, on water", "Load a photo and press Run."),
    demo(
        "demo_multi_subject",
        "two subjects",
        [one_of_two(CUP, "left"), one_of_two(ROBOT[0], "right")],
        "a red cup on the left and a blue robot on the right, moving up, on snow",
        f"{MUTE}\n\nThis small model keeps more detail when Pad's `position` agrees with the prompt.",
    ),
    demo("demo_multi_view", "two views", ROBOT, "a robot turning around, on sand", VIEWS),
    demo(
        "demo_scene",
        "a subject in a scene",
        [replace(ROBOT[0], pad={"scale": demo_settings.SCALE_IN_A_SCENE}), LAUNCH_PAD],
        "a robot moving left, in the scene",
        SCENE,
    ),
    saber("saber_adapter_multi_subject", "three subjects", [ASTRONAUT, CUP, CAT], THREE_SUBJECTS, MUTE),
    saber("saber_adapter_multi_view", "two views", ROBOT, TWO_VIEWS, VIEWS),
    saber("saber_adapter_scene", "a subject in a scene", [ASTRONAUT, LAUNCH_PAD], IN_A_SCENE, SCENE),
    phantom("phantom_14b_multi_subject", "three subjects", [ASTRONAUT, CUP, CAT], THREE_SUBJECTS, MUTE),
    phantom("phantom_14b_multi_view", "two views", ROBOT, TWO_VIEWS, VIEWS),
    phantom_draft("phantom_14b_lightx2v_draft"),
    stock_vace("stock_vace"),
    stock_bernini("stock_bernini"),
]
