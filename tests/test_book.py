"""The chapters as a reader gets them: downloaded, in an empty folder, against the built wheel."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import jupytext
import nbformat
import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager

from research import records, studies
from research.study import Study
from ubsn import InputError, book, profile
from ubsn.book import claims
from website import chapters, expected, pages
from website.chapters import BOOK, CHAPTERS, ROOT
from website.repository import Repository

NBVAL = "pytest", "--nbval", "--nbval-current-env", "-p", "nbval_plugin", "-xq", "--color=no"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel's contents, and beside them the plugin that tells nbval how to compare."""
    folder = tmp_path_factory.mktemp("installed")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    shutil.copy(expected.__file__, folder / "nbval_plugin.py")
    return folder


def nbval(chapter, package, folder, **values):
    notebook = pages.for_download(chapter, None)
    install = notebook.cells.pop(0)
    assert 'pip install ".[notebook]"' in install.source
    expected.graft(chapter, notebook, chapters.parameters(notebook, "test") | values)
    origin = f"import ubsn\nassert ubsn.__file__.startswith({str(package)!r})"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(origin))
    nbformat.write(notebook, folder / "chapter.ipynb")
    return subprocess.run(
        [sys.executable, "-m", *NBVAL, "chapter.ipynb"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(package)},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_downloaded_chapter_gives_the_stored_outputs(chapter, installed, tmp_path):
    result = nbval(chapter, installed, tmp_path)
    assert result.returncode == 0, result.stdout


# Each fault is a line added to a module, and the chapter that must notice it.
FAULTS = {
    "the network": (
        "networks/unet.py",
        "Merge.forward = lambda self, coarse, fine: "
        "self.conv(torch.cat([fine, self.upsample(coarse)], 1)).relu()",
        "architecture",
    ),
    "PD": (
        "method/pd.py",
        "mosaic_order = lambda h, w, stride, rng=None, true=mosaic_order: true(h, w, stride)",
        "training",
    ),
    "the loss": (
        "method/loss.py",
        "import functools\n"
        "self_supervised_loss = functools.partial(self_supervised_loss, distance=F.smooth_l1_loss)",
        "training",
    ),
    "R3": (
        "method/r3.py",
        "import functools\nr3 = functools.partial(r3, replace=0.15)",
        "training",
    ),
    "the ERF": (
        "analysis/receptive.py",
        "erf = lambda *args, true=erf, **named: 2 * true(*args, **named)",
        "erf",
    ),
    "the MAC count": (
        "analysis/efficiency.py",
        "FlopCounterMode.get_total_flops = "
        "lambda self, true=FlopCounterMode.get_total_flops: true(self) + 2",
        "efficiency",
    ),
}


@pytest.mark.parametrize("place", FAULTS)
def test_nbval_notices_a_planted_fault(place, installed, tmp_path):
    module, line, chapter = FAULTS[place]
    package = shutil.copytree(installed, tmp_path / "package")
    with (package / "ubsn" / module).open("a") as file:
        file.write(f"\n{line}\n")
    result = nbval(chapter, package, tmp_path, steps=1)
    assert result.returncode == 1 and "Cell outputs differ" in result.stdout, result.stdout


@pytest.mark.parametrize(
    ("stored", "found", "differs"),
    [
        ("loss 0.1234", "loss 0.1235", False),
        ("loss 0.1234", "loss 0.1238", True),
        ("38.16 dB", "38.20 dB", False),
        ("38.16 dB", "38.30 dB", True),
        ("2,576,043", "2,576,044", True),
        ("agrees: True 1.0", "agrees: False 1.0", True),
    ],
)
def test_only_rounding_is_forgiven(stored, found, differs):
    assert (expected.Printed(stored) != expected.Printed(found)) is differs


@pytest.mark.parametrize("page", chapters.PAGES)
def test_saving_in_jupyterlab_changes_nothing(page, tmp_path):
    for name in ("jupytext.toml", f"{page}.md"):
        shutil.copy(BOOK / name, tmp_path)
    manager_class = jupytext.build_async_jupytext_contents_manager_class(AsyncLargeFileManager)
    manager = manager_class(root_dir=str(tmp_path))
    model = asyncio.run(manager.get(f"{page}.md", type="notebook"))
    model["content"]["metadata"] |= {
        "kernelspec": chapters.read("architecture").metadata.kernelspec,
        "language_info": {"name": "python", "version": "3.11.0"},
    }
    asyncio.run(manager.save(model, f"{page}.md"))
    saved = (tmp_path / f"{page}.md").read_text(encoding="utf-8")
    assert saved == chapters.text_of(page), "`make expected` puts a chapter into this form"


def test_a_published_download_installs_its_own_commit_and_links_to_the_site():
    home = Repository("https://github.com", "Someone/ubsn", "abc123")
    first, *cells = pages.for_download("architecture", home).cells
    assert first.source.endswith('"ubsn[notebook] @ git+https://github.com/Someone/ubsn@abc123"')
    text = "".join(cell.source for cell in cells)
    assert "(https://someone.github.io/ubsn/principles.html)" in text and ".md" not in text
    assert "/blob/notebooks/erf.ipynb)" in pages.links_out("erf", home)
    assert "colab" not in pages.links_out("api", home)


def test_more_blocks_than_there_are_is_an_error_and_the_simulated_camera_has_any_number():
    assert len(book.images("", count=30, side=8).unique(dim=0)) == 30
    with pytest.raises(InputError, match="fewer than 100"):
        book.images(str(book.folder("")), count=100)


def test_every_study_runs_and_its_record_decides_the_claims(tmp_path, monkeypatch):
    stored = {name: book.record(name) for name in records.STUDIES}
    evidence = claims.table().evidence
    monkeypatch.setenv("UBSN_RESULTS", str(tmp_path))
    study = Study(tiny=True)
    for name, run in records.STUDIES.items():
        if run.__module__ in ("research.studies", "research.comparison"):
            records.compute(name, study)
            assert book.has_record(name)
            assert set(book.record(name)) >= set(stored[name]), name
    assert set(book.stored_fields("signed")) == set(stored["erf"].network)
    assert all(book.narrow(name).name == name for name in book.results.PEERS)
    assert not claims.table().evidence.equals(evidence)


def test_a_stopped_timing_resumes_on_the_same_hardware_and_a_finished_one_is_redone(monkeypatch):
    timed = []
    monkeypatch.setattr(studies.efficiency, "profile", lambda name, *_, **__: timed.append(name))
    study = Study(tiny=True)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(studies.devices, "hardware", lambda: "another processor")
        next(studies.costs(study))
    next(studies.costs(study))
    list(studies.costs(study))
    list(studies.costs(study))
    assert timed == ["ubsn", *studies.NETWORKS, *studies.NETWORKS]


def test_the_recorded_costs_are_those_of_the_networks_as_they_are():
    recorded = book.record("costs").set_index("network", drop=False)
    for name in studies.NETWORKS:
        assert profile(name, steps=0).items() <= recorded.loc[name].to_dict().items()


@pytest.mark.parametrize("measure", ["macs", "seconds_per_update", "memory_bytes"])
def test_the_claim_of_least_cost_differs_if_a_peer_is_cheaper(measure, monkeypatch):
    costs = book.record("costs")
    costs.loc[costs.network == "puca", measure] = 0
    monkeypatch.setattr(claims, "record", lambda n: costs if n == "costs" else book.record(n))
    assert claims.table().verdict[3] == "differs"


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([0.1, 0.2], "reproduced"),
        ([-0.1, -0.2], "differs"),
        ([-0.1, 0.4], "too small"),
        ([0.01, 0.4], "too small"),
        ([[0.1, 0.12], [0.11, 0.13]], "reproduced"),
        ([[-0.9, 1.1], [-0.89, 1.11]], "too small"),
    ],
)
def test_a_verdict_needs_every_seed_and_a_small_error_over_photographs(gains, verdict):
    assert claims.judge(gains).startswith(verdict)


FIGURE = re.compile(r"(\d[\d,]*(?:\.\d+)?)[^\d<|\n]*<!-- ([\w-]+); (.*?); (.*?) -->")


def unsupported(text):
    """The figures that differ from the records that they name, and the decibels that name none.

    A figure is followed by `<!-- record; query that selects one row; expression -->`.
    """
    wrong = re.findall(r"[\d.]+ dB", FIGURE.sub("", text))
    for figure, name, query, expression in FIGURE.findall(text):
        (value,) = np.atleast_1d(book.record(name).query(query).eval(expression))
        if f"{value:,.{len(figure.partition('.')[2])}f}" != figure:
            wrong.append(f"{figure}, where the record {name} has {value}")
    return wrong


def test_the_readme_s_figures_are_the_records():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert FIGURE.search(readme)
    assert not unsupported(readme)


def test_a_wrong_or_unmarked_figure_is_found():
    mark = '<!-- outside; method == "LG-BPN"; psnr -->'
    assert not unsupported(f"37.3 dB{mark}")
    assert len(unsupported(f"37.4 dB{mark} and 12.5 dB")) == 2


def test_the_lock_file_names_no_registry():
    packages = json.loads((ROOT / "website/package-lock.json").read_text())["packages"]
    assert "node_modules/onnxruntime-web" in packages
    assert not any("resolved" in package for package in packages.values())
