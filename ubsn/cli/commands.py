"""What each command does and prints. Each imports its own job, so that none pays for the others."""

import json
import os
import sys
from argparse import Namespace
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

import torch

from ubsn import checkpoint, pixels
from ubsn.cli import loading
from ubsn.data import sources
from ubsn.errors import reading, require
from ubsn.files import atomic, check_vacant, identities
from ubsn.networks import NETWORKS


def _show(options: Namespace, value: Any, text: object) -> None:
    # JSON has no infinity, which is the PSNR of a perfect image.
    strict = json.loads(json.dumps(value), parse_constant=lambda _: None)
    print(json.dumps(strict) if options.json else text)


def denoise(options: Namespace) -> int:
    from ubsn.denoising.batch import Batch, Options

    wanted = Options(
        seed=options.seed,
        strength=options.strength,
        as_float=options.float,
        overwrite=options.overwrite,
        compare=options.compare,
    )
    batch = Batch(options.inputs, options.output, wanted)
    failures = batch.run(loading.model(options))
    return 1 if failures else 0


def _changes(options: Namespace) -> dict[str, Any]:
    from ubsn.training.settings import check_names

    check_names(dict(options.set))
    given = {name: getattr(options, name) for name in ("steps", "minutes", "seed", "device")}
    return {name: value for name, value in given.items() if value is not None} | dict(options.set)


def train(options: Namespace) -> None:
    from ubsn.training import jobs

    module = loading.own_network(options.network)
    model = jobs.train(
        options.data, options.output, options.preset, module=module, **_changes(options)
    )
    _report(options, model)


def distill(options: Namespace) -> None:
    from ubsn.training import jobs

    teacher = loading.model(options)
    _report(options, jobs.distill(options.data, teacher, options.output, **_changes(options)))


def _report(options: Namespace, model: torch.nn.Module) -> None:
    """Say whether training worked. Of several processes, the first speaks."""
    from ubsn import evaluation

    if os.environ.get("RANK", "0") == "0":
        print(evaluation.check(sources.items(options.data, "train"), model, options.seed))


def evaluate(options: Namespace) -> None:
    from ubsn import evaluation

    if path := options.submission:
        require(path.suffix.lower() == ".csv", f"{path}: a submission's name must end in .csv")
        check_vacant(path, options.overwrite, set())
        count = evaluation.submit(options.data, loading.model(options), path, options.seed)
        _show(options, {"count": count, "submission": str(path)}, f"wrote {count} blocks to {path}")
    else:
        found = evaluation.evaluate(
            options.data, loading.model(options), options.seed, options.split
        )
        _show(options, asdict(found), found)


def noise(options: Namespace) -> None:
    from ubsn.analysis.noise.survey import survey

    groups = survey([item for path in options.inputs for item in sources.items(path, "train")])
    # An average of unlike kinds would describe none, so the largest group stands for all.
    largest = max(groups, key=lambda group: group.noise.known)
    value = largest.facts() | {"groups": [group.facts() for group in groups]}
    _show(options, value, "\n\n".join(map(str, groups)))


def certify(options: Namespace) -> int:
    from ubsn.analysis import certificate

    module = loading.target(options.target, options)
    with redirect_stdout(sys.stderr):  # The user's code may print.
        report = certificate.certify(module, options.channels or getattr(module, "channels", None))
    _show(options, asdict(report), report)
    return int(not report.blind)


def erf(options: Namespace) -> None:
    from ubsn.analysis import noise, plots, receptive
    from ubsn.analysis.efficiency import SIDE

    model = loading.model(options)
    items = sources.items(options.data, "val")
    crops = []
    check_vacant(options.output, options.overwrite, identities(item.path for item in items))
    for item in items:
        for plane in (plane for stack in item.stacks() for plane in noise.spread(stack)):
            require(
                plane.shape[2] == model.channels,
                f"{item.name}: the model takes {model.channels} channels",
            )
            crops.append(pixels.to_tensor(pixels.middle(plane, SIDE)))
    shape = Counter(crop.shape for crop in crops).most_common(1)[0][0]
    images = torch.stack([crop for crop in crops if crop.shape == shape])
    figure = plots.erf_maps(
        {f"{len(images)} images, bare pass": receptive.erf(model, images, options.magnitude)}
    )
    with reading(options.output), atomic(options.output) as draft:
        figure.savefig(draft, format=draft.suffix[1:] or "png")


def profile(options: Namespace) -> None:
    from ubsn.analysis import efficiency

    names = options.networks or list(NETWORKS)
    rows = []
    for name in names:
        module = loading.target(name, options)
        with redirect_stdout(sys.stderr):
            rows.append(
                efficiency.profile(module, options.steps, options.device) | {"network": name}
            )
    cells = [efficiency.readable(row) for row in rows]
    columns = [[title, *(row[title] for row in cells)] for title in cells[0]]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    lines = ["  ".join(line) for line in zip(*padded, strict=True)]
    if options.steps:
        lines.append(f"{options.steps} timed updates at (1, 3, 256, 256) on {rows[0]['hardware']}")
    _show(options, rows, "\n".join(lines))


def export(options: Namespace) -> None:
    from ubsn.checkpoint.onnx import write

    source = checkpoint.locate(options.model)
    check_vacant(options.output, options.overwrite, identities([source]))
    write(loading.model(options), options.output)


def download(options: Namespace) -> None:
    from ubsn.data.download import PARTS, fetch

    for remote in (remote for part in options.parts for remote in PARTS[part]):
        print(fetch(remote, options.output))
