"""What only a CUDA device can show. The rest of the suite runs on the CPU."""

import pytest
import torch
from safetensors.torch import load_file
from segment_anything import sam_model_registry

from saber_r2v.nodes.references import SaberSegmentReference
from saber_r2v.saber_core.host.segmenter import load_sam
from support import footage, graph

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("dtype", ["default", "fp8_e4m3fn"])
def test_sampling_runs_a_fused_attention_kernel(as_a_node, dtype):
    model = graph.load("tiny_t2v", adapter="tiny_saber_adapter", dtype=dtype)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        video = graph.sample(model, reference_cfg=3.0)
    kernels = {event.key for event in profile.key_averages() if "_scaled_dot_product" in event.key}
    assert model.load_device.type == "cuda" and video.isfinite().all()
    assert kernels and not any("math" in kernel for kernel in kernels)


def test_bf16_training_resumes(models, tmp_path):
    settings = footage.tiny(
        models, footage.write_clips(tmp_path / "data", 4), tmp_path / "run", micro_batch=2, workers=1
    )
    first = {name: value.clone() for name, value in load_file(footage.train(settings)).items()}
    second = load_file(footage.train(settings | {"steps": 4, "sample_every": 4}))
    assert all(value.isfinite().all() for value in second.values())
    assert not all(torch.equal(first[name], second[name]) for name in first)
    assert (tmp_path / "run/samples/step-000004.mp4").exists()


def test_sam_runs_on_the_gpu(as_a_node, tmp_path):
    """With random weights, whose decoder is set to call everything the subject."""
    weights = sam_model_registry["vit_b"]().state_dict()
    for name, value in weights.items():
        if name.startswith("mask_decoder.output_upscaling.3") or "hypernetworks_mlps" in name:
            value.fill_(float(name.endswith("bias")))
    torch.save(weights, tmp_path / "sam.pth")
    sam = load_sam(tmp_path / "sam.pth")
    found = SaberSegmentReference.execute("subject", "auto", graph.picture(1), segmenter=sam, points="20,20")[1]
    assert found.shape == (1, graph.HEIGHT, graph.WIDTH) and found.all()
    assert next(sam.sam.parameters()).is_cuda
