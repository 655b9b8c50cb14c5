"""nnU-Net's own predictor, on a model folder as its training leaves one."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from modules import compilations

import normc
from benchmarks.models import seeded

predict = pytest.importorskip("nnunetv2.inference.predict_from_raw_data")

PATCH, CLASSES, FOLDS = [16, 16, 16], 3, (0, 1)
ARCHITECTURE = {
    "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
    "arch_kwargs": {
        "n_stages": 3,
        "features_per_stage": [4, 8, 16],
        "conv_op": "torch.nn.modules.conv.Conv3d",
        "kernel_sizes": [[1, 3, 3], [3, 3, 3], [3, 3, 3]],
        "strides": [[1, 1, 1], [1, 2, 2], [2, 2, 2]],
        "n_conv_per_stage": [2, 2, 2],
        "n_conv_per_stage_decoder": [2, 2],
        "conv_bias": True,
        "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    },
    "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
}


def _configuration():
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": PATCH,
        "spacing": [1.5, 1.0, 1.0],
        "normalization_schemes": ["ZScoreNormalization"],
        "use_mask_for_norm": [False],
        "architecture": ARCHITECTURE,
    }
    for kind, order in {"data": 3, "seg": 1, "probabilities": 1}.items():
        configuration[f"resampling_fn_{kind}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{kind}_kwargs"] = {"is_seg": kind == "seg", "order": order}
    return configuration


def _network():
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    return get_network_from_plans(*ARCHITECTURE.values(), 1, CLASSES, deep_supervision=True)


def _write_model_folder(folder):
    plans = {
        "transpose_forward": [0, 1, 2],
        "transpose_backward": [0, 1, 2],
        "foreground_intensity_properties_per_channel": {"0": {}},
        "label_manager": "LabelManager",
        "configurations": {"3d_fullres": _configuration()},
    }
    dataset = {"channel_names": {"0": "MR"}, "labels": {"background": 0, "liver": 1, "tumour": 2}}
    for fold in FOLDS:
        checkpoint = {
            "trainer_name": "nnUNetTrainer",
            "init_args": {"configuration": "3d_fullres"},
            "inference_allowed_mirroring_axes": (0, 1, 2),
            "network_weights": seeded(_network, fold).state_dict(),
        }
        (folder / f"fold_{fold}").mkdir(parents=True)
        torch.save(checkpoint, folder / f"fold_{fold}" / "checkpoint_final.pth")
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))


def _segment(predictor):
    scan = np.random.default_rng(0).standard_normal((1, 16, 20, 14), np.float32)
    return predictor.predict_single_npy_array(scan, {"spacing": [1.5, 1.1, 1.1]})


@pytest.mark.parametrize(
    "replace",
    [
        lambda network: normc.compile(network, torch.zeros(1, 1, *PATCH)),
        # As the predictor leaves it if nnUNet_compile is set.
        lambda network: normc.compile(torch.compile(network)),
        lambda network: torch.compile(network, backend="normc"),
    ],
    ids=["stand-in", "stand-in of a compiled network", "backend"],
)
def test_gives_the_labels_of_its_own_network(replace):
    _write_model_folder(Path("model"))
    predictor = predict.nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder("model", FOLDS)
    expected = _segment(predictor)
    assert np.bincount(expected.ravel()).max() < 0.9 * expected.size

    torch.compiler.reset()
    with compilations() as calls:
        predictor.network = replace(predictor.network)
        for _ in range(2):
            assert np.mean(_segment(predictor) == expected) >= 0.999
    assert len(calls) == len(FOLDS)
