"""The command line's grammar."""

import argparse
import json
from pathlib import Path
from typing import Any

from ubsn import __version__

MODEL = "default, ubsn, a run folder, a checkpoint, or the authors' .pth"
DATA = "an image or a stack, a folder of them, one holding noisy/ and clean/, or SIDD's files"
FACTORY = "package.module:factory"


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name.replace("-", "_"), json.loads(value.lower().replace("none", "null"))
    except ValueError:
        return name.replace("-", "_"), value.lower()


SHARED: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "inputs": (
        ("inputs",),
        {"metavar": "IN", "nargs": "+", "type": Path, "help": "files or folders"},
    ),
    "data": (("data",), {"metavar": "DATA", "type": Path, "help": DATA}),
    "model": (("--model",), {"default": "default", "help": MODEL}),
    "network": (
        ("--network",),
        {"metavar": FACTORY, "help": "the code of a network of your own, which no file holds"},
    ),
    "seed": (
        ("--seed",),
        {"type": _natural, "default": 0, "metavar": "N", "help": "the seed of every random choice"},
    ),
    "device": (("--device",), {"help": "cuda, mps or cpu; by default the first that works"}),
    "overwrite": (("--overwrite",), {"action": "store_true", "help": "replace an existing output"}),
    "json": (("--json",), {"action": "store_true", "help": "print one JSON value"}),
}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "ubsn", description="Denoise images, having seen only noisy ones."
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, shared: str, output: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for key in shared.split():
            sub.add_argument(*SHARED[key][0], **SHARED[key][1])
        if output:
            sub.add_argument("-o", "--output", required=True, type=Path, help=output)
        return sub

    sub = command(
        "denoise",
        "Denoise PNG, JPEG, TIFF and WebP files, keeping their depth and metadata.",
        "inputs model network device seed overwrite",
        "a file for one input file, otherwise a folder that keeps the inputs' names",
    )
    sub.add_argument(
        "--compare",
        action="store_true",
        help="also write NAME.compare.png: before, after, residual",
    )
    sub.add_argument(
        "--strength",
        type=float,
        default=1.0,
        metavar="S",
        help="0 changes nothing, 1 is the default, and more removes noise that would be left",
    )
    sub.add_argument(
        "--float", action="store_true", help="write unrounded float32 TIFF, in the input's units"
    )
    run = "the run folder; the same command again resumes"
    shared = "data network device seed"
    train = command("train", "Learn to denoise from noisy images alone.", shared, run)
    train.add_argument("--preset", default="default", help="default, pd or paper")
    distill = command("distill", "Turn a teacher into a fast one-pass model.", shared, run)
    distill.add_argument("--model", required=True, help=f"the teacher: {MODEL}")
    for sub in (train, distill):
        length = sub.add_mutually_exclusive_group()
        length.add_argument("--steps", type=int, metavar="N", help="a length that repeats exactly")
        length.add_argument("--minutes", type=float, metavar="M", help="by default 5")
        sub.add_argument(
            "--set",
            type=_setting,
            action="append",
            default=[],
            metavar="NAME=VALUE",
            help="change a setting, such as width=64, network=puca or strides=[3,4,5]",
        )
    sub = command(
        "evaluate",
        "Score a model by PSNR and SSIM or, with no clean images, say whether it works.",
        "data model network device seed json overwrite",
    )
    sub.add_argument(
        "--split", choices=("val", "all"), default="val", help="of SIDD's file: 160 or 1,280 blocks"
    )
    sub.add_argument(
        "--submission", type=Path, metavar="CSV", help="write the SIDD benchmark's file instead"
    )
    command("noise", "Measure the noise's level and correlation.", "inputs json")
    sub = command(
        "certify", "Exit 0 if a network is J-invariant, and 1 if not.", "network device json"
    )
    sub.add_argument("target", metavar=FACTORY, help="or a network's name, or a stored model")
    sub.add_argument("--channels", type=_natural, metavar="N", help="of the input; by default 3")
    sub = command(
        "erf",
        "Draw the effective receptive field.",
        "data model network device overwrite",
        "the figure",
    )
    sub.add_argument(
        "--magnitude", action="store_true", help="average magnitudes, not signed values"
    )
    sub = command("profile", "Tabulate what networks cost.", "network device json")
    sub.add_argument(
        "networks",
        metavar="NETWORK",
        nargs="*",
        help=f"ubsn, ap-bsn, puca, lg-bpn, one-pass, a stored model, or {FACTORY}",
    )
    sub.add_argument(
        "--steps",
        type=_natural,
        default=2,
        metavar="N",
        help="updates to time; the paper's is 1000",
    )
    command(
        "export",
        "Write one bare pass as ONNX, for any size.",
        "model network overwrite",
        "FILE.onnx",
    )
    sub = command("download", "Fetch and verify SIDD.", "", "the folder")
    sub.add_argument("parts", nargs="+", choices=("validation", "benchmark", "small", "medium"))
    return top
