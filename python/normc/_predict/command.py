"""normc predict."""

import argparse
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from normc._compiler import PRECISIONS
from normc._parser import Parser
from normc._predict.folder_job import FolderJob
from normc._predict.model.folder import find_in_results
from normc._predict.predictor import THREADS, Predictor
from normc._predict.problems import printable
from normc._predict.report import Display
from normc._runtime import Error


def _absolute(text: str) -> Path:
    return Path(text).absolute()


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="normc predict",
        description="Labels a folder of scans with a trained nnU-Net v2. "
        "It takes the options of nnUNetv2_predict, and writes the same files.",
    )
    add = parser.add_argument
    add("-i", required=True, type=_absolute, metavar="SCANS", help="a folder of CASE_0000.ending")
    add("-o", required=True, type=_absolute, metavar="LABELS", help="a folder, made if need be")

    add = parser.add_argument_group("the model, by -m or else by -d and -c").add_argument
    add("-m", metavar="FOLDER", help="with plans.json, dataset.json and the folds")
    add("-d", metavar="DATASET", help="a number or a name, in $nnUNet_results")
    add("-c", metavar="CONFIGURATION", help="such as 3d_fullres")
    add("-p", metavar="PLANS", help="default: nnUNetPlans")
    add("-tr", metavar="TRAINER", help="default: nnUNetTrainer")
    add("-f", nargs="+", metavar="FOLD", help="default: those of 0 to 4 that exist, or else all")
    add("-chk", default="checkpoint_final.pth", metavar="NAME", help="default: %(default)s")

    add = parser.add_argument_group("the prediction").add_argument
    add("-step_size", type=float, default=0.5, metavar="SHARE", help="of the patch; default: 0.5")
    add("--disable_tta", action="store_true", help="do not mirror")
    add("-prev_stage_predictions", type=_absolute, metavar="FOLDER", help="for a cascade")
    add("--precision", choices=PRECISIONS, help="default: f16 on a GPU, f32 on the CPU")
    add("--compare", choices=PRECISIONS, help="also run in this, and report each class's Dice")
    add("--save_probabilities", action="store_true", help="as CASE.npz and CASE.pkl")
    add("--preview", action="store_true", help="draw each case as previews/CASE.png")
    add("--continue_prediction", "--c", action="store_true", help="skip the finished cases")

    add = parser.add_argument_group("the machines").add_argument
    add("-device", "--device", default="auto", help="auto, cpu, cuda or cuda:N; default: auto")
    add("--gpus", nargs="?", const="all", metavar="N", help="spread over N of Ray's; default: all")
    add("-num_parts", type=int, default=1, metavar="N", help="of separate runs; default: 1")
    add("-part_id", type=int, default=0, metavar="K", help="which of them this is, from 0")
    add("--memory_budget", type=float, metavar="BYTES", help="for a scan on the device, as 8e9")
    add("-npp", type=int, default=THREADS, metavar="N", help="scans read at once; default: 2")
    add("-nps", type=int, default=THREADS, metavar="N", help="written at once; default: 2")
    add("--not_on_device", action="store_true", help="has no effect: the budget sees to that")
    add("--verbose", action="store_true", help="print each case's times")
    add("--disable_progress_bar", action="store_true")
    return parser


def _model_folder(options: argparse.Namespace) -> Path:
    if options.m and not any([options.d, options.c, options.p, options.tr]):
        return Path(options.m)
    if options.m or not (options.d and options.c):
        raise Error("give the model either with -m, or with -d and -c")
    trainer, plans = options.tr or "nnUNetTrainer", options.p or "nnUNetPlans"
    return find_in_results(options.d, trainer, plans, options.c)


def _predict(options: argparse.Namespace, start: float) -> int:
    job = FolderJob(
        scans=options.i,
        labels=options.o,
        previous=options.prev_stage_predictions,
        save_probabilities=options.save_probabilities,
        continue_prediction=options.continue_prediction,
        preview=options.preview,
        compare=options.compare,
        num_parts=options.num_parts,
        part_id=options.part_id,
        gpus=int(options.gpus) if (options.gpus or "").isdecimal() else options.gpus,
        # For nnU-Net, 0 means no more processes.
        readers=options.npp or 1,
        writers=options.nps or 1,
    )
    predictor = Predictor(
        _model_folder(options),
        folds=options.f,
        checkpoint=options.chk,
        device=options.device,
        precision=options.precision,
        step=options.step_size,
        mirror=not options.disable_tta,
        memory_budget=options.memory_budget,
    )
    with Display(True, not options.disable_progress_bar, options.verbose, start) as display:
        job.run(predictor._engine, display)
    return 1 if display.report.failed else 0


def main(arguments: Sequence[str]) -> int:
    start = time.perf_counter()
    # A scheduler ends a job so, and the drafts must go. Under nohup a hangup stays ignored.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        return _predict(_parser().parse_args(arguments), start)
    except (Error, OSError) as error:
        print(f"normc: error: {printable(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
