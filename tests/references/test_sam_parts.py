"""SAM's weights, attention, sizes and mask measures, none of which needs an embedding."""

import pytest
import torch
from segment_anything import sam_model_registry
from segment_anything.modeling.image_encoder import Attention
from transformers import SamConfig, SamModel

from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.references.sam.attention import FusedAttention
from saber_r2v.saber_core.references.sam.embedded import CELL, SIDE, to_mask, to_sam_size
from saber_r2v.saber_core.references.sam.masks import centrality, surrounds, tidy
from saber_r2v.saber_core.references.sam.weights import build_sam


def original_weights(variant):
    with torch.device("meta"):
        return sam_model_registry[variant]().state_dict()


@pytest.mark.parametrize(("variant", "width", "depth"), [("vit_l", 1024, 24), ("vit_h", 1280, 32)])
def test_larger_variants_load_under_both_namings(variant, width, depth):
    vision = {
        "hidden_size": width,
        "num_hidden_layers": depth,
        "num_attention_heads": 16,
        "global_attn_indexes": list(range(depth // 4 - 1, depth, depth // 4)),
    }
    with torch.device("meta"):
        hub = SamModel(SamConfig(vision_config=vision)).half().state_dict()
    for weights in hub, original_weights(variant):
        sam = build_sam(weights)
        assert len(sam.image_encoder.blocks) == depth
        assert {parameter.dtype for parameter in sam.parameters()} == {torch.float32}


@pytest.mark.parametrize("name", ["mask_decoder.iou_token.weight", "mask_decoder.hf_token.weight"])
def test_a_misshapen_or_extra_tensor_is_named(name):
    with pytest.raises(SaberError, match=name):
        build_sam(original_weights("vit_b") | {name: torch.zeros(3)})


def test_fused_attention_equals_the_original():
    torch.manual_seed(0)
    attention = Attention(32, num_heads=4, use_rel_pos=True, input_size=(12, 20))
    torch.nn.init.normal_(attention.rel_pos_h)
    torch.nn.init.normal_(attention.rel_pos_w)
    x = torch.randn(2, 12, 20, 32)
    torch.testing.assert_close(FusedAttention(attention)(x), attention(x))


@pytest.mark.parametrize(("height", "width"), [(1, 1), (16, 16), (1, 5000), (9000, 16), (1501, 2003)])
def test_any_size_goes_to_sam_and_back_in_place(height, width):
    image = torch.zeros(height, width, 3)
    image[: height // 2 + 1, : width // 2 + 1] = 1
    pixels = to_sam_size(image)
    assert max(pixels.shape) == SIDE
    logits = torch.nn.functional.avg_pool2d(pixels[None, ..., 0], CELL)[0] - 0.5
    assert (to_mask(logits, height, width) == image[..., 0].bool()).float().mean() > 0.98


def rectangle(rows, columns):
    logits = torch.full((100, 100), -5.0)
    logits[slice(*rows), slice(*columns)] = 5
    return logits


def test_a_backdrop_surrounds_but_a_portrait_or_close_up_does_not():
    portrait = rectangle((20, 100), (25, 75))
    masks = torch.stack([-portrait, portrait, rectangle((0, 100), (0, 100)), rectangle((60, 100), (0, 20))])
    assert surrounds(masks).tolist() == [True, False, False, False]


def test_things_in_the_margins_count_for_less():
    assert centrality(rectangle((40, 60), (40, 60))) == 1
    assert centrality(rectangle((0, 100), (90, 100))) < 0.5


def test_tidying_spares_real_gaps_and_what_is_pointed_at():
    logits = rectangle((20, 80), (20, 80))
    logits[30, 30] = logits[30, 70] = logits[50:60, 50:60] = -5
    logits[5, 5] = logits[5, 95] = 5
    mask = tidy(logits, keep=(torch.tensor([30, 5]), torch.tensor([70, 95]))) > 0
    assert mask[30, 30] and not mask[5, 5]
    assert not mask[30, 70] and mask[5, 95] and not mask[55, 55]
