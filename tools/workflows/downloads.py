"""The model files that the templates name, and where each is published."""

from ...saber_core.launch import sam
from ...saber_core.model import family
from ...saber_core.model.family import HUB
from .graph import Download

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
PHANTOM, PHANTOM_SMALL = (Download("diffusion_models", url) for url in family.PHANTOM.downloads)
LIGHTX2V = Download("loras", f"{KIJAI}/Lightx2v/lightx2v_T2V_14B_cfg_step_distill_v2_lora_rank64_bf16.safetensors")
BERNINI, BERNINI_HIGH, BERNINI_LOW = (Download("diffusion_models", url) for url in family.BERNINI.downloads)
BERNINI_HIGH_LORA, BERNINI_LOW_LORA = (
    Download("loras", f"{HUB}/rzgar/Bernini-R-LightX2V-4step-loras/resolve/main/Bernini-R_LightX2V_{name}.safetensors")
    for name in ("high_noise", "low_noise")
)
SKYREELS = Download("diffusion_models", family.SKYREELS.downloads[0])
REFALIGN = Download("diffusion_models", family.REFALIGN.downloads[0], saved_as="RefAlign-1.3B.safetensors")
H3, H3_TEXT, H3_VAE, H3_AUDIO = (
    Download(folder, f"{HUB}/Comfy-Org/MiniMax-H3/resolve/main/{folder}/{name}.safetensors")
    for folder, name in (
        ("diffusion_models", "minimax_h3_ref2va_pruned_int8_convrot"),
        ("text_encoders", "qwen3vl_32b_minimax_h3_nvfp4_awq"),
        ("vae", "minimax_h3_video_vae_int8_convrot"),
        ("vae", "minimax_h3_audio_vae_fp32"),
    )
)
ADAPTER = "saber.safetensors"  # what `saber train` ends with
