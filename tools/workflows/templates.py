"""Every template: its weights, how it prepares pictures, its settings and its note."""

from dataclasses import dataclass, replace
from typing import Any

from ...saber_core.model import family
from . import downloads as files
from . import examples
from .downloads import SAM
from .examples import IN_A_SCENE, ONE_SUBJECT, THREE_SUBJECTS, Example
from .graph import Download, NewEachRun, Node, Output, Template
from .parts import Models, Page, conditioned, reference_rows, saber_sampling, sockets, text_nodes

SEED = NewEachRun(0)
FIRST_CHOICE = "bernini_1.3b_multi_subject_start_here"
CLICK = "To correct a cut-out, click on the picture in its Segment Reference."
SAVE_SAM = f"Save [SAM ViT-B]({SAM.url}) as `models/sams/{SAM.name}`."
DEMO_NOTE = (
    "**A miniature that comes with the pack, not the paper's model.** It runs on a CPU. For a real video, open "
    f"`{FIRST_CHOICE}`.\n\n{{tip}}\n\nIt reads *on the left / right, in the middle; moving left / right / up / down, "
    "standing still, turning around, coming closer; on grass / sand / snow / water, at night, in a studio*."
)


@dataclass(frozen=True)
class Weights:
    title: str
    file: Download
    note: str
    mode: str
    """How Segment Reference prepares a subject."""
    adapter: str = "none"
    pad: dict[str, Any] | None = None
    """The inputs of a Pad/Resize Reference after each Segment Reference."""

    def loader(self, file: Download | None = None, title: str | None = None) -> Node:
        return Node("SaberLoadModel", title, model_name=file or self.file, adapter_name=self.adapter)


def public(name: str) -> str:
    return f"**This runs {name}, a public model that is not Saber.**"


WHOLE = (
    "Its authors give it whole photos, so Segment Reference is set to `scene`. To crop one, connect a Load SAM and "
    "choose `box` or `subject`."
)
BERNINI_TIPS = f"Each picture is cropped to a box round its subject. {CLICK}"
BERNINI = Weights(
    "Bernini-R 1.3B",
    files.BERNINI,
    f"{public('Bernini-R 1.3B')} It fits a small card: load your photos, describe them, and press Run."
    f"\n\n{BERNINI_TIPS}",
    "box",
)
BERNINI_14B = replace(
    BERNINI,
    title="Bernini-R 14B",
    file=files.BERNINI_HIGH,
    note=f"{public('Bernini-R 14B')} Its two experts take turns on the GPU.\n\n{BERNINI_TIPS}",
)
SKYREELS = Weights(
    "SkyReels-V3 14B",
    files.SKYREELS,
    f"{public('SkyReels-V3 R2V 14B')} It takes up to four references, and 8 passes. This template also runs "
    f"[Phantom 14B]({files.PHANTOM.url}) and [Phantom 1.3B]({files.PHANTOM_SMALL.url}).\n\n{WHOLE}",
    "scene",
)
REFALIGN = Weights(
    "RefAlign 1.3B",
    files.REFALIGN,
    f"{public('RefAlign 1.3B')} Rename the file that you download to `{files.REFALIGN.name}`."
    f"\n\nAs its authors do, BiRefNet cuts out each subject. {CLICK}",
    "subject",
)
PHANTOM = Weights(
    "Phantom 14B",
    files.PHANTOM,
    f"{public('Phantom-Wan 14B')} It takes up to four references.\n\n{WHOLE}",
    "scene",
)
SABER = Weights(
    "Your Saber adapter on Wan 1.3B",
    files.T2V,
    f"**This runs an adapter that you train**, on Wan 2.1 T2V 1.3B: copy the `{files.ADAPTER}` that `saber train` "
    f"writes into `models/loras`. For weights that you can download, open `{FIRST_CHOICE}`.\n\n{CLICK}",
    "subject",
    adapter=files.ADAPTER,
    pad={"fill": "grey"},
)


def demo_page(name: str, example: Example, with_sam: bool = True) -> Page:
    loader, note = Node("SaberLoadDemo"), DEMO_NOTE.format(tip=example.tip)
    segmenters = [Node("SaberLoadSAM", sam_name=SAM)] if with_sam else []
    note += f"\n\n{SAVE_SAM if with_sam else 'These pictures are cut-outs. For a photo, connect a Load SAM.'}"
    models = Models.of([loader], loader[0], loader[1], loader[2], segmenters)
    return Page(name, f"Demo model: {example.title}", note, models, reference_rows(example.pictures, models))


def demo(name: str, example: Example) -> Template:
    page = demo_page(name, example)
    return page.decoding(saber_sampling(page.models, example.text, page.rows, seed=0))


def demo_character(name: str) -> Template:
    tip = (
        "Save Character keeps both views as `@robot`. From then on, type `@robot` in any workflow's prompt, with no "
        "picture connected. Here the mention is wired into the prompt, so that the video waits for the saving."
    )
    example = Example("a saved character", [examples.FRONT, examples.BACK], "turning around, on sand", tip)
    page = demo_page(name, example, with_sam=False)
    save = Node("SaberSaveCharacter", name="robot", description="a blue toy robot", **sockets("views.view", page.rows))
    prompt = Node("StringConcatenate", "Prompt", string_a=save[0], string_b=example.text, delimiter=" ")
    return replace(page, texts=[save, prompt]).decoding(saber_sampling(page.models, prompt[0], [], seed=0))


def demo_continue(name: str) -> Template:
    tip = (
        "The second shot begins with the first one's last five frames, as `start_frames`, and has the same reference. "
        "This small model can only go on with the same motion."
    )
    example = Example("a shot, continued", [examples.FRONT], "a robot @0 moving right, on sand", tip)
    prompt = Node("PrimitiveStringMultiline", "Prompt", value=example.text)
    page = replace(demo_page(name, example), texts=[prompt])
    models = page.models
    first = saber_sampling(models, prompt[0], page.rows, seed=0)
    opening = Node("VAEDecode", samples=first[-1][0], vae=models.vae)
    last_five = Node("ImageFromBatch", "Last Five Frames", image=opening[0], batch_index=-5, length=5)
    second = saber_sampling(models, prompt[0], page.rows, seed=0)
    size = Node("GetImageSize", "First Shot's Size", image=last_five[0])
    one = Node("PrimitiveInt", "One for Each First Shot", value=1)
    second[0].inputs |= {"start_frames": last_five[0], "width": size[0], "height": size[1], "batch_size": one[0]}
    decode = Node("VAEDecode", samples=second[-1][0], vae=models.vae)
    new = Node("ImageFromBatch", "New Frames", image=decode[0], batch_index=5, length=4096)
    joined = Node("BatchImagesNode", "Both Shots", **{"images.image0": opening[0], "images.image1": new[0]})
    finish = [decode, new, joined, Node("CreateVideo", images=joined[0], fps=first[0][4])]
    return page.assemble([*first, opening, last_five, size, one, *second], finish)


def birefnet_and_sam() -> list[Node]:
    birefnet = Node("LoadBackgroundRemovalModel", bg_removal_name=files.BIREFNET)
    return [birefnet, Node("SaberLoadSAM", sam_name=SAM, first_try=birefnet[0])]


def wan_page(name: str, weights: Weights, example: Example, *model: Node) -> Page:
    """`model` is a loader and what patches it."""
    clip, vae = Node("CLIPLoader", clip_name=files.UMT5, type="wan"), Node("VAELoader", vae_name=files.VAE)
    note = f"{weights.note}\n\n{example.tip}"
    segmenters = []
    if weights.mode != "scene":
        segmenters, note = birefnet_and_sam(), f"{note}\n\n{SAVE_SAM}"
    models = Models.of([*model, clip, vae], model[-1][0], clip[0], vae[0], segmenters)
    rows = reference_rows(example.pictures, models, weights.mode, weights.pad)
    return Page(name, f"{weights.title}: {example.title}", note, models, rows)


def full_size(name: str, weights: Weights, example: Example, *model: Node, **changes: Any) -> Template:
    page = wan_page(name, weights, example, *model or [weights.loader()])
    return page.decoding(saber_sampling(page.models, example.text, page.rows, SEED, **changes))


def bernini_experts() -> tuple[Node, Node]:
    return BERNINI_14B.loader(files.BERNINI_LOW, "Low-Noise Expert"), BERNINI_14B.loader(title="High-Noise Expert")


def bernini_14b(name: str) -> Template:
    low, high = bernini_experts()
    return full_size(name, BERNINI_14B, THREE_SUBJECTS, low, high, low_noise_model=low[0])


def bernini_few_steps(name: str) -> Template:
    tip = (
        "A few-step LoRA on each expert cuts its 120 passes to 8. **These LoRAs are untried on references**, and "
        "others of their kind are said to lose the likeness. Leave `cfg` at 1."
    )
    low, high = bernini_experts()
    low_lora = Node("LoraLoaderModelOnly", "Low-Noise LoRA", model=low[0], lora_name=files.BERNINI_LOW_LORA)
    high_lora = Node("LoraLoaderModelOnly", "High-Noise LoRA", model=high[0], lora_name=files.BERNINI_HIGH_LORA)
    example = replace(THREE_SUBJECTS, title="in eight steps", tip=tip)
    sampler = {"steps": 8, "cfg": 1.0, "low_noise_model": low_lora[0]}
    return full_size(name, BERNINI_14B, example, low, low_lora, high, high_lora, **sampler)


def long_shot(name: str) -> Template:
    tip = "ComfyUI's context windows sample 81 frames at a time, and every window sees the references."
    loader = BERNINI.loader()
    windows = Node("WanContextWindowsManual", model=loader[0], context_length=81, context_overlap=28)
    return full_size(name, BERNINI, replace(ONE_SUBJECT, title="a long shot", tip=tip), loader, windows, length=161)


def second_pass(name: str) -> Template:
    tip = "The second sampler redraws the enlarged video with the same references. Its `denoise` is how much changes."
    page = wan_page(name, BERNINI, replace(ONE_SUBJECT, title="a second, larger pass", tip=tip), BERNINI.loader())
    encode, first = saber_sampling(page.models, ONE_SUBJECT.text, page.rows, SEED)
    decode = Node("VAEDecode", samples=first[0], vae=page.models.vae)
    larger = Node("ImageScale", image=decode[0], upscale_method="lanczos", width=1280, height=720)
    latent = Node("VAEEncode", pixels=larger[0], vae=page.models.vae)
    second = Node(
        "SaberSampler", "Second Pass", **first.inputs | {"latent_image": latent[0], "steps": 12, "denoise": 0.2}
    )
    return page.decoding([encode, first, decode, larger, latent, second])


def phantom_draft(name: str) -> Template:
    tip = "With the lightx2v LoRA it takes 6 passes. Leave `cfg` at 1. The LoRA fits the 14B only."
    loader = PHANTOM.loader()
    lora = Node("LoraLoaderModelOnly", model=loader[0], lora_name=files.LIGHTX2V)
    example = replace(THREE_SUBJECTS, title="a quick draft", tip=tip)
    return full_size(name, PHANTOM, example, loader, lora, steps=6, cfg=1.0, sampler_name="lcm")


def stock_page(
    name: str, weights: Weights, example: Example, text: str, *model: Node
) -> tuple[Page, dict[str, Output]]:
    """With text nodes, since a stock node reads no mentions. Also returns their wires."""
    page = wan_page(name, weights, replace(example, tip="Describe every picture in the prompt."), *model)
    texts = text_nodes(page.models, text, family.WAN_NEGATIVE)
    return replace(page, texts=list(texts.values())), {side: node[0] for side, node in texts.items()}


def stock_sampler(model: Any, node: Node, steps: int, cfg: float) -> Node:
    return Node("KSampler", model=model, **conditioned(node), seed=SEED, steps=steps, cfg=cfg, sampler_name="uni_pc")


def stock_vace(name: str) -> Template:
    note = (
        "**This runs Wan 2.1 VACE 1.3B on ComfyUI's own nodes, not Saber.** The pack only prepares the picture.\n\n"
        "VACE reads one picture and crops it to the video's shape. Pad/Resize puts the cut-out on white at the "
        "video's size, so change `width` and `height` on both nodes."
    )
    size, loader = {"width": 832, "height": 480}, Node("UNETLoader", unet_name=files.VACE)
    weights = replace(SABER, title="Stock VACE 1.3B", note=note, pad={**size, "crop_to_subject": True, "fill": "white"})
    page, prompts = stock_page(name, weights, ONE_SUBJECT, ONE_SUBJECT.naming(""), loader)
    vace = Node("WanVaceToVideo", vae=page.models.vae, reference_image=page.rows[0][-1][0], **prompts, **size)
    sampler = stock_sampler(loader[0], vace, 40, 5.0)
    return page.decoding([vace, sampler, Node("TrimVideoLatent", samples=sampler[0], trim_amount=vace[3])], fps=16)


def stock_bernini(name: str) -> Template:
    note = (
        "**This runs Bernini-R 1.3B on ComfyUI's own nodes, not Saber.** They lack its reference guidance, which "
        f"`{FIRST_CHOICE}` has.\n\nKeep the prompt's first sentence, and call the pictures `image0`, `image1` and so "
        f"on. {BERNINI_TIPS}"
    )
    own, loader = family.BERNINI.settings, Node("UNETLoader", unet_name=files.BERNINI)
    shifted = Node("ModelSamplingSD3", model=loader[0], shift=own.shift)
    weights = replace(BERNINI, title="Stock Bernini 1.3B", note=note)
    text = family.BERNINI.prompt_prefix + THREE_SUBJECTS.naming(" from image{}")
    page, prompts = stock_page(name, weights, THREE_SUBJECTS, text, loader, shifted)
    references = sockets("reference_images.reference_image_", page.rows)
    size = {"width": own.width, "height": own.height, "length": own.length}
    bernini = Node("BerniniConditioning", vae=page.models.vae, **prompts, **references, **size)
    return page.decoding([bernini, stock_sampler(shifted[0], bernini, own.steps, own.cfg)], own.fps)


def stock_h3(name: str) -> Template:
    note = (
        "**This runs MiniMax H3 on ComfyUI's own nodes, not Saber.** The pack only prepares the pictures: H3's cost "
        "grows with their area, so each is cropped to a box round its subject.\n\nThe prompt is on the H3 node, and "
        f"calls them `<Picture 1>` and so on.\n\n{CLICK}\n\n{SAVE_SAM}"
    )
    model, clip = Node("UNETLoader", unet_name=files.H3), Node("CLIPLoader", clip_name=files.H3_TEXT, type="minimax")
    vae, audio_vae = (Node("VAELoader", vae_name=file) for file in (files.H3_VAE, files.H3_AUDIO))
    models = Models.of([model, clip, vae, audio_vae], model[0], clip[0], vae[0], birefnet_and_sam())
    rows = reference_rows(THREE_SUBJECTS.pictures, models, "box")
    for number, (load, _) in enumerate(rows, start=1):
        load.title = f"Picture {number}"
    text, references = THREE_SUBJECTS.naming(" from <Picture {}>", first=1), sockets("ref_images.ref_image_", rows)
    h3 = Node("MiniMaxH3ReferenceToVideo", clip=clip[0], vae=vae[0], audio_vae=audio_vae[0], prompt=text, **references)
    parts = {
        "noise": Node("RandomNoise", noise_seed=SEED),
        "guider": Node("BasicGuider", model=model[0], conditioning=h3[0]),
        "sampler": Node("KSamplerSelect", sampler_name="res_multistep"),
        "sigmas": Node("BasicScheduler", model=model[0], scheduler="simple", steps=20),
    }
    sampler = Node("SamplerCustomAdvanced", latent_image=h3[1], **{name: node[0] for name, node in parts.items()})
    frames = Node("VAEDecode", samples=sampler[0], vae=vae[0])
    sound = Node("VAEDecodeAudio", samples=sampler[0], vae=audio_vae[0])
    page = Page(name, "Stock MiniMax H3: three subjects", note, models, rows)
    video = Node("CreateVideo", images=frames[0], audio=sound[0], fps=24)
    return page.assemble([h3, *parts.values(), sampler], [frames, sound, video])


TEMPLATES = [
    demo(
        "demo",
        Example(
            "one subject", [examples.CAT], "a cat @0 moving right, on water", f"Load a photo and press Run. {CLICK}"
        ),
    ),
    demo(
        "demo_multi_subject",
        Example(
            "two subjects",
            [examples.CUP, examples.FRONT],
            "a red cup @0 on the left and a blue robot @1 on the right, moving up, on snow",
            f"It draws up to three subjects. {examples.MUTE}",
        ),
    ),
    demo_character("demo_character"),
    demo_continue("demo_continue"),
    full_size(FIRST_CHOICE, BERNINI, THREE_SUBJECTS),
    long_shot("bernini_1.3b_long_shot"),
    second_pass("bernini_1.3b_second_pass"),
    bernini_14b("bernini_14b_multi_subject"),
    bernini_few_steps("bernini_14b_lightx2v_few_steps"),
    full_size("skyreels_v3_14b_multi_subject", SKYREELS, THREE_SUBJECTS),
    full_size("refalign_1.3b_multi_subject", REFALIGN, THREE_SUBJECTS),
    full_size("saber_adapter_multi_subject", SABER, THREE_SUBJECTS),
    full_size("saber_adapter_scene", SABER, IN_A_SCENE),
    phantom_draft("phantom_14b_lightx2v_draft"),
    stock_vace("stock_vace"),
    stock_bernini("stock_bernini"),
    stock_h3("stock_minimax_h3"),
]
