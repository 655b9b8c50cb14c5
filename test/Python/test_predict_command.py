"""normc predict, as a user runs it."""

import gzip
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK
from command import BUILD, on_both_devices
from nnunet import (
    SPACING,
    assert_agree,
    listing,
    make_scan,
    predict,
    read_labels,
    their_files,
    their_predictor,
    write_model,
    write_scan,
)

import normc

USUAL = ("-m", "model", "-i", "scans", "-o", "labels", "-device", "cpu")


def write_scans(names):
    for seed, name in enumerate(names):
        write_scan(f"scans/{name}_0000.nii.gz", make_scan(seed=seed)[0])


def without(*packages):
    """An environment in which importing them fails."""
    for package in packages:
        Path("absent").mkdir(exist_ok=True)
        Path("absent", f"{package}.py").write_text("raise ImportError('not installed')")
    return os.environ | {"PYTHONPATH": f"absent{os.pathsep}{os.environ['PYTHONPATH']}"}


@pytest.mark.long
@on_both_devices
def test_a_trained_model_on_a_real_head_without_pytorch(trained, head, device):
    Path("scans").mkdir()
    shutil.copy(head, "scans/head_0000.nii.gz")
    model, environment = (
        trained / "nnunet_brain",
        without("torch", "nnunetv2", "scipy", "SimpleITK"),
    )
    options = ("-device", device, "--precision", "f32", "--disable_tta")
    predict("-m", model, "-i", "scans", "-o", "labels", *options, env=environment)
    their_files([["scans/head_0000.nii.gz"]], predictor=their_predictor(model, mirror=False))
    ours, theirs = (nibabel.load(f"{side}/head.nii.gz") for side in ("labels", "theirs"))
    assert ours.header.binaryblock == theirs.header.binaryblock
    assert len(np.unique(ours.dataobj)) == 63
    assert_agree(np.asarray(ours.dataobj), np.asarray(theirs.dataobj))


@pytest.mark.long
@on_both_devices
def test_int8_agrees_with_f32_on_a_real_head(trained, head, device):
    Path("scans").mkdir()
    shutil.copy(head, "scans/head_0000.nii.gz")
    predictor = normc.Predictor(
        trained / "nnunet_brain", device=device, precision="int8", mirror=False
    )
    report = predictor.predict_files("scans", "labels", compare="f32", progress=False)
    dice = [cases["head"] for cases in report.dice.values()]
    assert len(dice) == 62
    assert 0.98 <= np.mean(dice) < 1


def test_compares_two_precisions_class_by_class():
    write_model()
    write_scans("ab")
    said = predict(*USUAL, "--precision", "bf16", "--compare", "f32", "--disable_progress_bar")
    predict(*USUAL[:4], "-o", "exact", "-device", "cpu")
    predict(*USUAL[:4], "-o", "rough", "-device", "cpu", "--precision", "bf16")
    names = json.loads(Path("model/dataset.json").read_text())["labels"]
    assert "Dice against f32" in said
    for name, label in list(names.items())[1:]:
        dice = []
        for case in "ab":
            written, rough, exact = (
                read_labels(f"{side}/{case}.nii.gz") == label
                for side in ("labels", "rough", "exact")
            )
            np.testing.assert_array_equal(written, rough)
            dice.append(2 * (rough & exact).sum() / (rough.sum() + exact.sum()))
        assert f"{np.mean(dice):.4f}  {min(dice):.4f}  {name}, lowest in" in said


def test_takes_nnunets_options_and_writes_its_files(monkeypatch):
    folder = write_model(
        "results/Dataset007_Bond/nnUNetTrainerNoDA__Mine__3d_fullres", folds=(0, 1, 2)
    )
    Path("results/Dataset0070_Other").mkdir()
    for path in folder.glob("*/checkpoint_final.pth"):
        path.rename(path.with_stem("checkpoint_best"))
    monkeypatch.setenv("nnUNet_results", "results")
    write_scans("abcde")
    Path("labels").mkdir()
    Path("labels/b.nii.gz").write_text("left alone")
    options = "-i scans -o labels -c 3d_fullres -p Mine -tr nnUNetTrainerNoDA -f 0 2 -step_size 0.8"
    options += " -chk checkpoint_best.pth -device cpu --disable_tta --continue_prediction -npp 0"
    options += " -nps 1 -num_parts 2 -part_id 1 --verbose --disable_progress_bar --not_on_device"
    said = predict("-d", "7", *options.split()).splitlines()
    assert said[0].startswith("normc: 1 case, 2 folds (0, 2) in f32 on cpu")
    assert said[1].startswith("normc: d: reading ")
    stages = ", ".join(
        rf"{stage} [\d.]+ s" for stage in ("starting", "reading", "computing", "writing")
    )
    assert re.match(rf"normc: predicted 1 case, skipped 1 finished in [\d.]+ s: {stages}", said[2])
    assert listing() == ["b.nii.gz", "d.nii.gz"]
    assert Path("labels/b.nii.gz").read_text() == "left alone"
    assert "skipped 2 finished" in predict("-d", "Dataset007_Bond", *options.split())

    theirs = their_predictor(write_model("model"), step=0.8, mirror=False)
    theirs.initialize_from_trained_model_folder(str(folder), (0, 2), "checkpoint_best.pth")
    their_files([["scans/d_0000.nii.gz"]], predictor=theirs)
    assert_agree(read_labels("labels/d.nii.gz"), read_labels("theirs/d.nii.gz"))
    for name in ("plans.json", "dataset.json"):
        assert Path("labels", name).read_text() == Path("theirs", name).read_text()
    arguments = json.loads(Path("labels/predict_from_raw_data_args.json").read_text())
    assert set(arguments) == set(theirs.predict_from_files.__code__.co_varnames[1:10])


def test_nnunets_ensembling_reads_the_files():
    from nnunetv2.ensembling.ensemble import merge_files

    write_model()
    write_scans("a")
    predict(*USUAL, "--save_probabilities")
    theirs = their_predictor()
    reader = theirs.plans_manager.image_reader_writer_class()
    merge_files(["labels/a.npz"] * 2, "merged", ".nii.gz", reader, theirs.label_manager)
    assert_agree(read_labels("labels/a.nii.gz"), read_labels("merged.nii.gz"))
    np.testing.assert_array_equal(
        nibabel.load("merged.nii.gz").affine, nibabel.load("labels/a.nii.gz").affine
    )


@on_both_devices
def test_each_case_gets_its_own_labels_and_a_bad_one_gives_status_1(device):
    write_model(schemes=["NoNormalization"], mirror_axes=(1,))
    write_scans("abcdefg")
    write_scan("scans/loud_0000.nii.gz", make_scan()[0] * np.float32(1e3))
    Path("scans/c\x1b[2J_0000.nii.gz").write_bytes(b"\x1f\x8b")
    said = predict(*USUAL, "-device", device, "--precision", "f16", status=1)
    assert "normc: error: c\\x1b[2J: c\\x1b[2J_0000.nii.gz: it is cut off\n" in said
    assert re.search("normc: loud: it overflows f16, and was run again in t?f32\n", said)
    assert "%|" in said
    assert "predicted 8 cases, failed on 1 in " in said.splitlines()[-1]
    predictor = normc.Predictor("model", device=device, precision="f16")
    for case in [*"abcdefg", "loud"]:
        scan = SimpleITK.ReadImage(f"scans/{case}_0000.nii.gz")
        expected = predictor.predict(SimpleITK.GetArrayFromImage(scan), scan.GetSpacing()[::-1])
        np.testing.assert_array_equal(read_labels(f"labels/{case}.nii.gz"), expected)


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ("", "give the model either with -m, or with -d and -c"),
        ("-m model -c 2d", "give the model either with -m"),
        ("-m absent", "absent is not a folder"),
        ("-m model/fold_0", "has no plans.json, so it is not an nnU-Net v2 model; try /"),
        ("-d 2 -c 2d", "has no dataset 2; its datasets: Dataset001_A"),
        ("-d 1 -c 2d", "has no nnUNetTrainer__nnUNetPlans__2d; its models: a__b__c"),
        ("-m model -f 1", "has no fold_1; its folds: fold_0"),
        ("-m model -step_size 2", "step is a share of the patch"),
        ("-m model -device mps", "the device must be"),
        ("-m model -device cuda:99", "CUDA GPU"),
        ("-m model -num_parts 2 -part_id 2", "part_id must be from 0 to 1"),
        ("-m model --gpus two", "gpus must be a positive integer"),
        ("-m model --precision f8", "invalid choice: 'f8'"),
        ("-m model -prev_stage_predictions scans", "is not a cascade"),
        ("-m model -i absent", "absent: No such file"),
        ("-m model -i model", "has no files such as CASE_0000.nii.gz"),
        ("-m model -o model/plans.json", "cannot write into"),
    ],
)
def test_bad_options(options, saying, monkeypatch):
    write_model()
    write_scans("a")
    Path("Dataset001_A/a__b__c").mkdir(parents=True)
    monkeypatch.setenv("nnUNet_results", ".")
    assert saying in predict("-i", "scans", "-o", "labels", *options.split(), status=1)
    assert listing() == []


def test_a_missing_package_is_named():
    write_model()
    write_scans("a")
    said = predict(*USUAL, status=1, env=without("SimpleITK"))
    assert said == "normc: error: this needs SimpleITK (not installed): install normc[predict]\n"
    write_model("unknown", arguments={"nonlin": "torch.nn.SiLU"})
    said = predict(*USUAL, "-m", "unknown", status=1, env=without("torch"))
    assert "does not know the nonlin 'torch.nn.SiLU'. For that it needs the nnunetv2" in said


@pytest.mark.parametrize("reader", ["SimpleITKIO", "NibabelIO"])
@pytest.mark.parametrize("too_large", ["labels", "probabilities"])
def test_a_full_disk_leaves_the_old_files_and_no_part_of_the_new(reader, too_large):
    write_model(plans={"image_reader_writer": reader}, mirror_axes=None)
    for name, sizes in {"large": (90, 90, 90), "small": (20, 20, 20)}.items():
        write_scan("scan.nii.gz", make_scan(1, sizes)[0], np.divide(SPACING, sizes[0] / 20))
        Path("scans").mkdir(exist_ok=True)
        Path(f"scans/{name}_0000.nii.gz").write_bytes(
            gzip.decompress(Path("scan.nii.gz").read_bytes())
        )
    Path("labels").mkdir()
    Path("labels/large.nii.gz").write_text("old")
    limit = (500_000 if too_large == "labels" else 1_000_000,) * 2
    said = predict(
        *USUAL,
        "--save_probabilities",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )
    assert re.search("error: large: cannot write /.*/labels/large.nii.gz: ", said)
    assert listing() == ["large.nii.gz", "small.nii.gz", "small.npz", "small.pkl"]
    assert Path("labels/large.nii.gz").read_text() == "old"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_only_whole_files(number):
    write_model()
    write_scans("a")
    for index in range(300):
        os.link("scans/a_0000.nii.gz", f"scans/b{index}_0000.nii.gz")
    Path("temporary").mkdir()
    with subprocess.Popen(
        [BUILD / "bin" / "normc", "predict", *USUAL, "--disable_progress_bar"],
        env=os.environ | {"TMPDIR": "temporary"},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not Path("labels/b0.nii.gz").exists():
            time.sleep(0.01)
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 128 + number
    assert 2 <= len(listing()) < 300
    assert len({Path("labels", name).read_bytes() for name in listing()}) == 1
    assert listing("temporary") == []
