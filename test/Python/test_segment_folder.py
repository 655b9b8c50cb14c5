"""The Ray example, on a local cluster."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from command import ROOT
from graphs import noise
from scans import Network

import normc

pytest.importorskip("ray")
nibabel = pytest.importorskip("nibabel")
ndimage = pytest.importorskip("scipy.ndimage")

# Runs the example with models that kill their worker, in the middle of its first scan.
DRIVER = """
import os, pathlib, runpy, signal, sys
import normc

class Fatal:
    def __init__(self, model):
        self.model, self.mark = model, pathlib.Path("killed").absolute()

    def compiled(self, shapes):
        if not self.mark.exists():
            self.mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return self.model

load = normc.load
normc.load = lambda *arguments: Fatal(load(*arguments))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
OPTIONS = "--patch 8 8 8 --mirror 2 --spacing 2 1 1 --ct -50 50 5 20 --cpu-workers 2"
SPACING = (0.75, 0.75, 4.0)


@pytest.fixture
def segment(tmp_path):
    # Without this file Ray asks the cloud's metadata service where it is, even with statistics off.
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as sockets:
        environment = os.environ | {
            "HOME": str(tmp_path),
            "RAY_ADDRESS": "local",
            "RAY_TMPDIR": sockets,
            "RAY_USAGE_STATS_ENABLED": "0",
            # Despite its name, on any system this keeps Ray to the loopback address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            # gRPC's own resolver contacts the name server even for this machine.
            "GRPC_DNS_RESOLVER": "native",
        }
        command = [sys.executable, "-c", DRIVER, ROOT / "examples" / "segment_folder.py"]
        command += ["scans", "labels", "fold0.so", "fold1.so", *OPTIONS.split()]
        yield lambda: subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=300
        )


def expected_labels(models, image):
    volume = (image.get_fdata(dtype=np.float32).T.clip(-50, 50) - 5) / 20
    resampled = ndimage.zoom(volume, (2, 0.75, 0.75), order=3, mode="nearest", grid_mode=True)
    return normc.sliding_window(
        models, resampled, patch_size=(8, 8, 8), mirror_axes=[2], output_shape=volume.shape,
        spacing=(2, 1, 1), output_spacing=SPACING[::-1], progress=False,
    ).T  # fmt: skip


@pytest.mark.long
def test_it_survives_a_killed_worker_and_a_corrupt_scan_and_skips_what_is_finished(segment):
    models = [Network(3, channels=1, seed=seed).model() for seed in range(2)]
    for fold, model in enumerate(models):
        model.save(f"fold{fold}.so")
    scans, labels = Path("scans"), Path("labels")
    scans.mkdir()
    labels.mkdir()
    good = ["a.nii.gz", "c d.nii", "e.nii.gz"]
    for seed, name in enumerate([*good, "corrupt.nii.gz", "finished.nii"]):
        voxels = (noise(20, 17 + seed, 6, seed=seed) * 30).astype(np.int16)
        nibabel.save(nibabel.Nifti1Image(voxels, np.diag([*SPACING, 1])), scans / name)
    os.truncate(scans / "corrupt.nii.gz", 1500)
    (labels / "finished.nii").write_text("left alone")

    run = segment()
    assert run.returncode == 1, run.stderr
    assert "not segmented: corrupt.nii.gz\n" in run.stderr
    assert "corrupt.nii.gz: failed: Compressed file ended" in run.stdout
    assert Path("killed").exists()
    assert sorted(path.name for path in labels.iterdir()) == [*good, "finished.nii"]
    assert (labels / "finished.nii").read_text() == "left alone"
    for name in good:
        image, result = nibabel.load(scans / name), nibabel.load(labels / name)
        assert result.get_data_dtype() == np.uint8
        np.testing.assert_array_equal(result.affine, image.affine)
        np.testing.assert_array_equal(result.dataobj, expected_labels(models, image))

    (scans / "corrupt.nii.gz").unlink()
    run = segment()
    assert (run.returncode, run.stdout) == (0, "4 of 4 scans are already finished\n")
