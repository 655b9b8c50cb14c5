"""normc.sliding_window against nnU-Net's and MONAI's own code."""

import types

import numpy as np
import pytest
import torch
from command import error
from graphs import noise
from scans import folds, scan

from normc._scan.resampling import coarse_axis
from normc._scan.windows import CONVENTIONS

monai = pytest.importorskip("monai")
prediction = pytest.importorskip("nnunetv2.inference.predict_from_raw_data")
resampling = pytest.importorskip("nnunetv2.preprocessing.resampling.default_resampling")


def nnunet_logits(networks, volume, patch, step=0.5, mirror_axes=None, gaussian=True):
    """nnU-Net's own padding, windows, mirroring and weights, with sums in f32."""
    cpu = torch.device("cpu")
    predictor = prediction.nnUNetPredictor(step, perform_everything_on_device=False, device=cpu)
    predictor.configuration_manager = types.SimpleNamespace(patch_size=patch)
    predictor.allowed_mirroring_axes = mirror_axes
    data, unpad = prediction.pad_nd_image(
        torch.from_numpy(volume), patch, "constant", {"value": 0}, True, None
    )
    weights = prediction.compute_gaussian(patch, 1 / 8, 10, device=cpu).float() if gaussian else 1
    total = 0
    for predictor.network in networks:
        sums, counts = torch.zeros(3, *data.shape[1:]), torch.zeros(data.shape[1:])
        for window in predictor._internal_get_sliding_window_slicers(data.shape[1:]):
            logits = predictor._internal_maybe_mirror_and_predict(data[window][None])[0]
            sums[window] += logits * weights
            counts[window[1:]] += weights
        total += sums / counts
    return (total / len(networks))[(slice(None), *unpad[1:])].numpy()


def assert_matches(results, expected):
    labels, logits = results
    assert labels.dtype == np.uint8 and logits.dtype == np.float32
    np.testing.assert_allclose(logits, expected, atol=2e-5)
    assert error(logits, expected) < 1e-6
    np.testing.assert_array_equal(labels, logits.argmax(0))


def random_axes(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        patch = int(random.integers(1, 200))
        step = float(random.choice([0.25, 0.5, 0.75, 0.8, 1, random.uniform(0.05, 1)]))
        yield patch + int(random.integers(0, 500)), patch, step


def test_windows_are_nnunets():
    assert CONVENTIONS["nnunet"].starts(110, 64, 0.5) == [0, 23, 46]
    for size, patch, step in random_axes(2000):
        [expected] = prediction.compute_steps_for_sliding_window([size], [patch], step)
        assert CONVENTIONS["nnunet"].starts(size, patch, step) == expected


def test_windows_are_monais():
    for size, patch, step in random_axes(2000):
        overlap = 1 - step
        stride = monai.inferers.utils._get_scan_interval([size], [patch], 1, [overlap])
        expected = [s.start for (s,) in monai.data.dense_patch_slices([size], [patch], stride)]
        assert CONVENTIONS["monai"].starts(size, patch, 1 - overlap) == expected


@pytest.mark.parametrize("patch", [(128, 128, 128), (20, 56, 40), (5, 7, 1), (320, 256)])
def test_weights(patch):
    expected = prediction.compute_gaussian(patch, 1 / 8, 10, device=torch.device("cpu"))
    np.testing.assert_array_equal(CONVENTIONS["nnunet"].gaussian(patch), expected.float())
    expected = monai.data.compute_importance_map(patch, "gaussian")
    np.testing.assert_allclose(CONVENTIONS["monai"].gaussian(patch), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("sizes", "patch", "options"),
    [
        ((21, 30, 27), (12, 16, 16), {}),
        ((14, 19, 23), (8, 10, 12), {"mirror_axes": (0, 1, 2)}),
        ((5, 20, 6), (8, 9, 11), {"mirror_axes": (0, 2), "step": 0.8}),
        ((16, 17, 16), (8, 8, 8), {"step": 1, "gaussian": False}),
        ((3, 25, 9), (12, 12), {"mirror_axes": (0,)}),
    ],
    ids=["plain", "mirrored", "padded", "touching", "slices"],
)
def test_nnunets_loop(sizes, patch, options):
    networks, models = folds(len(patch), 2)
    volume = noise(2, *sizes)
    expected = nnunet_logits(networks, volume, patch, **options)
    assert_matches(scan(models, volume, patch_size=patch, **options), expected)


@pytest.mark.parametrize(
    ("output_shape", "spacing", "output_spacing"),
    [
        ((25, 31, 40), (1.5, 1.5, 1.5), (0.8, 0.9, 0.6)),
        ((7, 19, 9), (1, 1, 1), (2, 1, 2.5)),
        ((7, 30, 33), (2, 1, 1), (4, 0.6, 0.7)),
        ((20, 44, 30), (1, 5, 1), (1, 2, 1)),
        ((20, 12, 10), (1, 1, 1), (0.7, 2.5, 2.5)),
        ((14, 19, 23), (1, 1, 1), (1, 1, 1)),
    ],
    ids=["up", "down", "coarse result", "coarse volume", "two coarse axes", "same"],
)
def test_nnunets_resampling(output_shape, spacing, output_spacing):
    networks, models = folds(3)
    volume, patch = noise(2, 14, 19, 23), (8, 8, 12)
    expected = resampling.resample_data_or_seg_to_shape(
        nnunet_logits(networks, volume, patch), output_shape, spacing, output_spacing,
        is_seg=False, order=1, order_z=0, force_separate_z=None,
    )  # fmt: skip
    grid = {"output_shape": output_shape, "spacing": spacing, "output_spacing": output_spacing}
    assert_matches(scan(models, volume, patch_size=patch, **grid), expected)


def test_the_coarse_axis_is_nnunets():
    for before, after in np.random.default_rng(0).choice([0.5, 1, 1.5, 3, 5], (500, 2, 3)).tolist():
        _, expected = resampling.determine_do_sep_z_and_axis(None, before, after)
        assert coarse_axis(before, after) == expected


@pytest.mark.parametrize(
    ("sizes", "patch", "ours", "theirs"),
    [
        ((21, 30, 27), (12, 16, 16), {}, {}),
        (
            (14, 19, 23),
            (8, 10, 12),
            {"gaussian": True, "step": 0.5},
            {"mode": "gaussian", "overlap": 0.5},
        ),
        ((5, 20, 6), (8, 9, 11), {"pad_value": -2.2}, {"cval": -2.2}),
        *[
            ((5, 20, 6), (8, 9, 11), {"pad_mode": mode}, {"padding_mode": mode})
            for mode in ("reflect", "replicate", "circular")
        ],
        ((14, 19, 23), (8, 10, 12), {"step": (0.25, 1, 0.5)}, {"overlap": (0.75, 0, 0.5)}),
        ((33, 41), (16, 12), {"step": np.array([0.75, 0.25])}, {"overlap": (0.25, 0.75)}),
        ((33, 41), (16, 12), {"gaussian": True}, {"mode": "gaussian"}),
    ],
)
def test_monais_inference(sizes, patch, ours, theirs):
    [network], [model] = folds(len(patch))
    volume = noise(2, *sizes)
    batch = torch.from_numpy(volume)[None]
    [expected] = monai.inferers.sliding_window_inference(batch, patch, 1, network, **theirs)
    results = scan(model, volume, patch_size=patch, convention="monai", **ours)
    assert_matches(results, expected.numpy())
