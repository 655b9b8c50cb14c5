"""The parts of a model that only nnunetv2 can provide. Importing this needs it, and PyTorch."""

import copy
import inspect
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.inference.export_prediction import (
    convert_predicted_logits_to_segmentation_with_correct_shape,
)
from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name
from nnunetv2.utilities.label_handling.label_handling import (
    convert_labelmap_to_one_hot,
    determine_num_input_channels,
)
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from normc._compile import compile
from normc._device import Device
from normc._model import Model
from normc._predict.compute.scans import Prediction, Run, Scan
from normc._predict.files.image import Format, Image
from normc._predict.model.checkpoint import Checkpoint
from normc._predict.model.plans import Plans
from normc._predict.problems import concerning
from normc._runtime import Error
from normc._scan import sliding_window
from normc._torch.whole_graph import ADVICE


class _Managers:
    def __init__(self, plans: Plans) -> None:
        self.plans, self.dataset = PlansManager(copy.deepcopy(plans.content)), plans.dataset
        self.configuration = self.plans.get_configuration(plans.name)
        self.labels = self.plans.get_label_manager(plans.dataset)


def _find_trainer(name: str) -> Any:
    # nnunetv2 asks each module for its place while it loops over sys.modules, and fails if a lazy
    # one then imports more. So they are asked first.
    count = 0
    while count != len(sys.modules):
        count = len(sys.modules)
        for module in list(sys.modules.values()):
            if getattr(module, "__file__", None) is None:
                getattr(module, "__path__", None)
    return recursive_find_trainer_class_by_name(name)


class Network:
    def __init__(self, plans: Plans, checkpoints: Sequence[Checkpoint]) -> None:
        managers = _Managers(plans)
        configuration = managers.configuration
        channels = determine_num_input_channels(managers.plans, configuration, plans.dataset)
        trainer = _find_trainer(checkpoints[0].trainer)
        leading: tuple[Any, ...] = (managers.plans, configuration)
        # Users' trainers often have the signature that nnunetv2 had before.
        if "plans_manager" not in inspect.signature(trainer.build_network_architecture).parameters:
            leading = (
                configuration.network_arch_class_name,
                configuration.network_arch_init_kwargs,
                configuration.network_arch_init_kwargs_req_import,
            )
        self._module = trainer.build_network_architecture(
            *leading,
            channels,
            managers.labels.num_segmentation_heads,
            enable_deep_supervision=False,
        ).eval()
        self._checkpoints, self._shape = checkpoints, (1, channels, *plans.patch)
        self._load(checkpoints[0])

    def _load(self, checkpoint: Checkpoint) -> None:
        """Not through torch.load, which would run the checkpoint's code."""
        with concerning(checkpoint.path), zipfile.ZipFile(checkpoint.path) as archive:
            tensors = {
                each: torch.tensor(each.read(archive)) for each in {*checkpoint.weights.values()}
            }
            state = {name: tensors[stored] for name, stored in checkpoint.weights.items()}
            self._module.load_state_dict(state, strict=True)

    def compile(self, device: Device, precision: str) -> list[Model]:
        stand_in = compile(self._module, device=device.name, precision=precision)
        models = []
        for checkpoint in self._checkpoints:
            self._load(checkpoint)
            with concerning(f"cannot compile the network of {checkpoint.path}"):
                try:
                    models.append(stand_in.compiled([self._shape]))
                except Error as error:
                    # That advice is for those who call normc.compile themselves.
                    raise Error(str(error).removesuffix(ADVICE)) from None
        return models


class HostSteps:
    """nnunetv2's own preprocessing and way back, around normc's windows."""

    def __init__(self, plans: Plans) -> None:
        self._managers = _Managers(plans)
        self._preprocessor = self._managers.configuration.preprocessor_class(verbose=False)

    def predict(self, scan: Scan, run: Run) -> Prediction:
        if not np.isfinite(scan.voxels).all():
            raise Error("it has voxels that are NaN or infinite")
        own = self._managers
        previous = None if scan.previous is None else scan.previous[None].astype(np.float32)
        properties = scan.properties | {"spacing": list(scan.spacing)}
        volume, labels, properties = self._preprocessor.run_case_npy(
            scan.voxels, previous, properties, own.plans, own.configuration, own.dataset
        )
        if previous is not None:
            one_hot = convert_labelmap_to_one_hot(
                labels[0], own.labels.foreground_labels, "float32"
            )
            volume = np.concatenate([volume, one_hot])
        _, logits = sliding_window(
            run.models,
            volume,
            patch_size=own.configuration.patch_size,
            step=run.step,
            mirror_axes=run.mirror_axes,
            return_logits=True,
            memory_budget=run.budget,
            progress=False,
        )
        result = convert_predicted_logits_to_segmentation_with_correct_shape(
            logits, own.plans, own.configuration, own.labels, properties, run.gives_probabilities
        )
        labels, probabilities = result if run.gives_probabilities else (result, None)
        return Prediction(labels, probabilities, properties)


def reader_writer(plans: Plans) -> Format:
    theirs = _Managers(plans).plans.image_reader_writer_class

    def read(path: Path, case: str, ending: str) -> Image:
        return Image(*theirs().read_images([str(path)]))

    def write(path: Path, labels: Any, properties: dict[str, Any], ending: str) -> None:
        theirs().write_seg(labels, str(path), properties)

    return Format(read, write)
