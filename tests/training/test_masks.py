"""Properties of the random masks and their augmentation."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saber_r2v.saber_core.training.augment import Masking, draw_affine, masked_reference, move
from saber_r2v.saber_core.training.masks import SHAPES, draw_area_ratio, draw_outline, rasterise

rngs = st.integers(0, 2**32).map(np.random.default_rng)
sizes = st.sampled_from([(832, 480), (480, 832), (192, 192), (64, 48), (336, 16)])
shapes = st.sampled_from(list(SHAPES))
ratios = st.floats(0, 1)


def pieces(mask):
    return cv2.connectedComponents(mask)[0] - 1


@pytest.mark.parametrize("shape", SHAPES)
@given(rng=rngs, size=sizes, ratio=ratios)
def test_a_mask_is_one_piece_of_the_area_asked_for(shape, rng, size, ratio):
    outline = draw_outline(rng, *size, [shape], ratio)
    mask, corners = rasterise(outline, *size), outline.astype(np.float32)
    assert pieces(mask) == 1
    assert cv2.contourArea(corners) / np.prod(size) == pytest.approx(ratio, abs=0.01)
    # Drawing rounds each pixel on the edge up.
    assert abs(np.count_nonzero(mask) - ratio * np.prod(size)) <= cv2.arcLength(corners, True) + 4


def test_area_ratios_fall_in_the_three_ranges_as_often_as_the_paper_says():
    rng = np.random.default_rng(0)
    counts = np.histogram([draw_area_ratio(rng) for _ in range(5000)], [0, 0.1, 0.5, 1])[0]
    assert counts.sum() == 5000
    assert counts / 5000 == pytest.approx([0.1, 0.8, 0.1], abs=0.02)


@given(rng=rngs)
def test_polygons_are_convex_or_concave_as_named(rng):
    def solidity(shape):
        outline = draw_outline(rng, 512, 512, [shape], 0.01).astype(np.float32)
        return cv2.contourArea(outline) / cv2.contourArea(cv2.convexHull(outline))

    assert solidity("concave_polygon") < 0.995 < solidity("convex_polygon")


@given(rng=rngs, size=sizes, shape=shapes, ratio=ratios)
def test_the_affine_map_is_within_its_ranges_and_keeps_the_mask_inside(rng, size, shape, ratio):
    outline = draw_outline(rng, *size, [shape], ratio)
    affine = draw_affine(rng, outline, *size)
    moved = outline @ affine[:, :2].T + affine[:, 2]
    assert (moved > -1e-6).all() and (moved < np.add(size, 1e-6)).all()

    determinant = np.linalg.det(affine[:, :2])
    first, second = (affine[:, :2] @ np.diag([np.sign(determinant), 1]) / abs(determinant) ** 0.5).T
    assert 0.8 - 1e-9 <= abs(determinant) ** 0.5 <= 2
    assert abs(np.degrees(np.arctan2(first[1], first[0]))) <= 10
    assert abs(np.degrees(np.arctan(first @ second))) <= 10


@given(rng=rngs, shape=shapes, ratio=st.floats(0.02, 1))
def test_frame_and_mask_move_together(rng, shape, ratio):
    outline = draw_outline(rng, 256, 192, [shape], ratio)
    y, x = np.indices((192, 256))
    frame = np.dstack([x, y, rasterise(outline, 256, 192)]).astype(np.uint8)
    affine = draw_affine(rng, outline, 256, 192)
    reference = move(frame, outline, affine)
    mask = reference[..., 3]
    assert pieces(mask) == 1

    inner = cv2.erode(mask, np.ones((5, 5), np.uint8), borderValue=0) > 0
    assert (reference[inner][:, 2] > 127).all()
    origins = (reference[inner][:, :2] + 0.5) @ affine[:, :2].T + affine[:, 2] - 0.5
    assert np.abs(origins - np.argwhere(inner)[:, ::-1]).max(initial=0) < 1.5


def test_half_the_references_are_flipped_and_scales_reach_both_ends():
    rng = np.random.default_rng(0)
    outline = draw_outline(rng, 256, 256, ["ellipse"], 0.05)
    determinants = np.array([np.linalg.det(draw_affine(rng, outline, 256, 256)[:, :2]) for _ in range(1000)])
    assert np.mean(determinants < 0) == pytest.approx(0.5, abs=0.05)
    assert np.sqrt(np.abs(determinants)).min() < 0.82 and np.sqrt(np.abs(determinants)).max() > 1.98


@given(rng=rngs)
def test_without_augmentation_the_frame_stays_in_place(rng):
    frame = rng.integers(256, size=(96, 128, 3), dtype=np.uint8)
    reference = masked_reference(rng, frame, Masking(area_ratio=0.3, augment=False))
    inside = reference[..., 3] > 0
    assert (reference[inside][:, :3] == frame[inside]).all()
    assert inside.mean() == pytest.approx(0.3, abs=0.04)
