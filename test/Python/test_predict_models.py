"""Model folders: their checkpoints, plans and networks, and what only nnunetv2 knows."""

import importlib
import inspect
import json
import os
import pkgutil
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from command import LFS_POINTER, assert_close, on_both_devices
from graphs import noise
from nnunet import (
    SPACING,
    assert_agree,
    edit_checkpoint,
    edit_json,
    make_scan,
    read_labels,
    their_predictor,
    write_model,
    write_scan,
)

import normc
from benchmarks.nnunet_folders import CONFIGURATION
from normc._device import Device
from normc._predict.engine.trained import TrainedModel
from normc._predict.model.architecture import PLAIN_TRAINERS

CHECKPOINT = Path("model/fold_0/checkpoint_final.pth")
FIRST = "encoder.stages.0.0.convs.0.conv.weight"
ANISOTROPIC = {
    "kernel_sizes": [[1, 3, 3], [3, 3, 3], [3, 3, 1]],
    "strides": [[1, 1, 1], [1, 2, 2], [2, 2, 1]],
}
NETWORKS = {
    "plain": {"arguments": ANISOTROPIC},
    "residual": {"residual": True, "arguments": ANISOTROPIC},
    "2d": {"patch": (16, 24)},
    "2d residual": {"patch": (16, 24), "residual": True},
    "a stem of its own, and a skip that only pools": {
        "residual": True,
        "arguments": {"stem_channels": 6, "features_per_stage": [4, 8, 8], "n_blocks_per_stage": 1},
    },
    "numbers for lists": {
        "arguments": {"kernel_sizes": 3, "strides": [1, 2, 2], "n_conv_per_stage": 3}
    },
    "batch norm's trainer": {"trainer": "nnUNetTrainerBN"},
    "stored statistics": {
        "arguments": {"norm_op_kwargs": {"track_running_stats": True, "eps": 0.1}}
    },
    "bare": {"arguments": {"norm_op": None, "nonlin": None, "conv_bias": False}},
    "ReLU first, with dropout": {
        "arguments": {
            "nonlin": "torch.nn.ReLU",
            "nonlin_first": True,
            "dropout_op": "torch.nn.Dropout3d",
            "dropout_op_kwargs": {"p": 0.5},
        }
    },
    "a slope": {"arguments": {"nonlin_kwargs": {"negative_slope": 0.2}}},
}


@pytest.fixture
def without_nnunet(monkeypatch):
    monkeypatch.setitem(sys.modules, "normc._predict.engine.through_nnunet", None)


def assert_is_pytorchs_network():
    model = TrainedModel(Path("model"), None, CHECKPOINT.name)
    assert not model.unknown
    x = noise(2, 1, *model.plans.patch)
    with torch.no_grad():
        expected = their_predictor().network.eval()(torch.from_numpy(x)).numpy()
    [compiled] = model.compile(Device.named("cpu"), "f32")
    assert_close([compiled(x)], [expected])


def labels(device="cpu", **options):
    predictor = normc.Predictor("model", device=device, mirror=False, **options)
    return predictor.predict(make_scan(), SPACING)


def their_labels():
    return their_predictor(mirror=False).predict_single_npy_array(make_scan(), {"spacing": SPACING})


@pytest.mark.parametrize("name", NETWORKS)
def test_builds_pytorchs_network(name):
    def move_statistics(checkpoint):
        for key, tensor in checkpoint["network_weights"].items():
            if "running" in key:
                tensor.add_(torch.linspace(0, 0.1, len(tensor)))

    write_model(**NETWORKS[name])
    edit_checkpoint(move_statistics)
    assert_is_pytorchs_network()


@pytest.mark.filterwarnings("ignore:Detected old nnU-Net plans", "ignore:Network class")
@pytest.mark.parametrize("residual", [False, True])
def test_reads_old_plans_that_inherit(residual):
    def make_old(plans):
        chosen = plans["configurations"][CONFIGURATION]
        arguments = chosen.pop("architecture")["arch_kwargs"]
        base = chosen | {
            "UNet_class_name": "ResidualEncoderUNet" if residual else "PlainConvUNet",
            "UNet_base_num_features": 4,
            "unet_max_num_features": 12,
            "n_conv_per_stage_encoder": [2, 2, 2],
            "n_conv_per_stage_decoder": arguments["n_conv_per_stage_decoder"],
            "num_pool_per_axis": [2, 2, 2],
            "pool_op_kernel_sizes": arguments["strides"],
            "conv_kernel_sizes": arguments["kernel_sizes"],
        }
        plans["configurations"] = {
            "base": base | {"patch_size": [8, 8, 8]},
            "middle": {"inherits_from": "base", "patch_size": chosen["patch_size"]},
            CONFIGURATION: {"inherits_from": "middle"},
        }
        del plans["label_manager"]
        intensities = plans.pop("foreground_intensity_properties_per_channel")
        plans["foreground_intensity_properties_by_modality"] = intensities

    write_model(residual=residual, arguments=ANISOTROPIC, schemes=["CTNormalization"])
    edit_json(make_old)
    edit_json(lambda old: old.update(modality=old.pop("channel_names")), "model/dataset.json")
    assert_is_pytorchs_network()


@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.half,
        torch.Tensor.bfloat16,
        torch.Tensor.double,
        torch.nn.Parameter,
        lambda each: torch.stack([each * 0, each], -1)[..., 1],
    ],
)
def test_reads_weights_however_they_are_stored(convert):
    def rewrite(checkpoint):
        weights = checkpoint["network_weights"]
        checkpoint["network_weights"] = {name: convert(each) for name, each in weights.items()}

    write_model()
    edit_checkpoint(rewrite)
    assert_is_pytorchs_network()


def test_the_known_trainers_are_those_that_build_what_the_plans_say():
    from nnunetv2.training import nnUNetTrainer as package
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

    modules = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    classes = {
        each
        for module in modules
        for _, each in inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
        if issubclass(each, nnUNetTrainer)
    }
    build = nnUNetTrainer.build_network_architecture
    assert {c.__name__ for c in classes if c.build_network_architecture is build} == PLAIN_TRAINERS


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("arguments", [{}, {"nonlin": "torch.nn.SiLU"}], ids=["ours", "nnunetv2's"])
def test_a_checkpoints_code_does_not_run(arguments):
    write_model(arguments=arguments)
    expected = labels()
    edit_checkpoint(lambda checkpoint: checkpoint.update(logging=[MakesAFolder(), {1, 2}, Path()]))
    np.testing.assert_array_equal(labels(), expected)
    assert not Path("ran").exists()


def test_new_weights_at_the_same_path_and_time_are_noticed_and_old_ones_need_no_onnx(monkeypatch):
    write_model()
    before, stamp = labels(), CHECKPOINT.stat()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "onnx", None)
        np.testing.assert_array_equal(labels(), before)
    edit_checkpoint(lambda checkpoint: checkpoint["network_weights"][FIRST].neg_())
    os.utime(CHECKPOINT, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert np.mean(labels() == before) < 0.9


def test_a_checkpoint_that_changes_meanwhile_is_refused(monkeypatch):
    monkeypatch.setenv("NORM_CACHE_DIR", "cache")
    predictor = normc.Predictor(write_model(), device="cpu")
    edit_checkpoint(lambda checkpoint: checkpoint["network_weights"][FIRST].neg_())
    with pytest.raises(normc.Error, match="has changed since it was opened"):
        predictor.predict(make_scan(), SPACING)


def test_json_may_have_a_byte_order_mark():
    write_model()
    expected = labels()
    for path in Path("model").glob("*.json"):
        path.write_text(
            json.dumps(json.loads(path.read_text()), indent=1), "utf-8-sig", newline="\r\n"
        )
    np.testing.assert_array_equal(labels(), expected)


def edit_weights(edit):
    return lambda: edit_checkpoint(lambda checkpoint: edit(checkpoint["network_weights"]))


def edit_configuration(**entries):
    return lambda: edit_json(lambda plans: plans["configurations"][CONFIGURATION].update(entries))


def edit_network(**entries):
    def edit(plans):
        network = plans["configurations"][CONFIGURATION]["architecture"]
        (network if "network_class_name" in entries else network["arch_kwargs"]).update(entries)

    return lambda: edit_json(edit)


def zero_a_block():
    with zipfile.ZipFile(CHECKPOINT) as archive:
        weight = archive.read("checkpoint_final/data/0")
    CHECKPOINT.write_bytes(CHECKPOINT.read_bytes().replace(weight, bytes(len(weight))))


@pytest.mark.usefixtures("without_nnunet")
@pytest.mark.parametrize(
    ("spoil", "saying"),
    [
        (lambda: os.truncate(CHECKPOINT, 9000), "checkpoint_final.pth: it is cut off"),
        (lambda: CHECKPOINT.write_bytes(LFS_POINTER), "Git LFS pointer"),
        (lambda: torch.save({}, CHECKPOINT), "it lacks 'network_weights'"),
        (zero_a_block, "checkpoint_final.pth: Bad CRC-32"),
        (lambda: CHECKPOINT.rename(CHECKPOINT.with_stem("best")), "its checkpoints: best.pth"),
        (lambda: Path("model/fold_3").mkdir(), "fold_3 has no checkpoint_final.pth"),
        (lambda: Path("model/plans.json").unlink(), "has no plans.json"),
        (lambda: Path("model/dataset.json").write_text("{"), "dataset.json: Expecting"),
        (edit_weights(lambda w: w[FIRST].fill_(np.nan)), f"weight '{FIRST}' holds NaN"),
        (edit_weights(lambda w: w.update({FIRST: w[FIRST] + 1})), "which is the same weight"),
        (edit_weights(lambda w: w.update(gate=torch.ones(1))), "not explain, such as 'gate'"),
        (edit_weights(lambda w: w.pop("decoder.transpconvs.0.bias")), "0.bias' is missing"),
        (edit_network(features_per_stage=[4, 8, 16]), "is 12x8x3x3x3 where the plans need 16x8"),
        (edit_network(strides=[1, 2]), "strides must have 3 entries"),
        (edit_configuration(inherits_from=CONFIGURATION), "inherit in a circle"),
        (edit_configuration(inherits_from="2d"), "no configuration '2d', only 3d_fullres"),
        (edit_configuration(spacing=[1, 1]), "spacing must be 3 positive distances"),
        (lambda: edit_checkpoint(lambda c: c.update(trainer_name="Mine")), "the trainer 'Mine'"),
        (edit_network(network_class_name="mine.PlainConvUNet"), "the network 'mine.PlainConvUNet'"),
        (edit_network(nonlin="torch.nn.GELU"), "the nonlin 'torch.nn.GELU'"),
        (edit_network(norm_op_kwargs={"affine": True, "bias": False}), "the argument 'bias' of"),
        (edit_network(attention=True), "the argument 'attention' of PlainConvUNet"),
        (edit_configuration(preprocessor_name="Mine"), "the preprocessor 'Mine'"),
        (edit_configuration(normalization_schemes=["Mine"]), "the normalisation 'Mine'"),
        (edit_configuration(resampling_fn_data="mine"), "the resampling function 'mine'"),
        (edit_configuration(resampling_fn_data_kwargs={"order": 5}), "with this 'order'"),
        (edit_configuration(resampling_fn_data_kwargs={"smooth": 1}), "with this 'smooth'"),
        (lambda: edit_json(lambda p: p.update(label_manager="Mine")), "the label manager 'Mine'"),
    ],
)
def test_a_damaged_or_unknown_model_is_refused_by_name(spoil, saying, monkeypatch):
    monkeypatch.setenv("NORM_CACHE_DIR", "cache")
    write_model()
    spoil()
    with pytest.raises(normc.Error, match=saying):
        labels()


def test_folds():
    write_model(folds=(0, 2, 7, "all"))
    np.testing.assert_array_equal(labels(), labels(folds=[0, "2"]))
    assert not np.array_equal(labels(folds="all"), labels(folds=7))
    with pytest.raises(normc.Error, match="no fold_1; its folds: fold_0, fold_2, fold_7, fold_all"):
        labels(folds=[0, 1])
    with pytest.raises(normc.Error, match="a fold is a number or 'all'"):
        labels(folds="../fold_0")
    edit_checkpoint(lambda checkpoint: checkpoint.update(trainer_name="nnUNetTrainerNoDA"))
    with pytest.raises(
        normc.Error, match=r"the trainer nnUNetTrainerNoDA, but .* has nnUNetTrainer"
    ):
        labels()
    assert TrainedModel(write_model("other", folds=["all"]), None, CHECKPOINT.name).folds == ["all"]


TRAINER = """
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

class Swish(nnUNetTrainer):
    @staticmethod
    def build_network_architecture(name, arguments, imported, inputs, outputs, **_):
        arguments = arguments | {"nonlin": "torch.nn.SiLU"}
        return get_network_from_plans(name, arguments, imported, inputs, outputs, True, False)
"""


@pytest.mark.filterwarnings("ignore:Trainer Swish uses the old")
@on_both_devices
def test_a_users_trainer_goes_through_nnunetv2_even_if_its_weights_fit(device, monkeypatch):
    Path("trainers").mkdir()
    Path("trainers/swish.py").write_text(TRAINER)
    monkeypatch.setenv("nnUNet_extTrainer", str(Path("trainers").resolve()))
    write_model(folds=(0, 1))
    guessed = labels()
    for path in Path("model").glob("*/*.pth"):
        edit_checkpoint(lambda checkpoint: checkpoint.update(trainer_name="Swish"), path)
    result = labels(device, precision="f32")
    assert_agree(result, their_labels())
    assert np.mean(result == guessed) < 0.99


def test_a_trainer_is_found_beside_a_module_that_imports_lazily(monkeypatch):
    from normc._predict.engine.through_nnunet import _find_trainer

    Path("trainers").mkdir()
    Path("trainers/swish.py").write_text(TRAINER)
    monkeypatch.setenv("nnUNet_extTrainer", str(Path("trainers").resolve()))
    # Some first imports look at every module, and would wake it too early.
    _find_trainer("Swish")
    lazy = types.ModuleType("lazy")
    lazy.__getattr__ = lambda _: monkeypatch.setitem(sys.modules, "imported_late", types)
    monkeypatch.setitem(sys.modules, "lazy", lazy)
    assert _find_trainer("Swish").__name__ == "Swish"


def test_nnunetv2_also_accounts_for_every_weight():
    write_model()
    edit_weights(lambda weights: weights.update(gate=torch.ones(1)))()
    with pytest.raises(
        normc.Error, match=r"such as 'gate', and nnunetv2 fails on it: .*Unexpected"
    ):
        labels()


def test_unknown_steps_and_readers_go_through_nnunetv2(monkeypatch):
    from nnunetv2.imageio.nibabel_reader_writer import NibabelIO
    from nnunetv2.utilities.plans_handling import plans_handler

    write_model(plans={"image_reader_writer": "Mine"})
    edit_configuration(resampling_fn_data_kwargs={"order": 5})()
    monkeypatch.setattr(
        plans_handler, "recursive_find_reader_writer_by_name", {"Mine": NibabelIO}.get
    )
    write_scan("scans/case_0000.nii.gz")
    normc.Predictor("model", device="cpu", mirror=False).predict_files("scans", "labels")
    assert_agree(read_labels("labels/case.nii.gz"), their_labels())
