"""The book's sources, and running them with papermill.

A chapter's settings are in its cell tagged `parameters`. That cell's metadata may give other values
for the profiles `paper` (the full protocols) and `test` (what nbval runs).
"""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import papermill
import yaml
from jupytext.config import load_jupytext_configuration_file
from nbformat import NotebookNode

from ubsn import book, devices

ROOT = Path(__file__).resolve().parents[1]
BOOK = ROOT / "book"
BUILD = BOOK / "_build"
JUPYTEXT = load_jupytext_configuration_file(str(BOOK / "jupytext.toml"))
TOC = yaml.safe_load((BOOK / "_toc.yml").read_text())
PAGES = [TOC["root"], *(entry["file"] for part in TOC["parts"] for entry in part["chapters"])]


def text_of(page: str) -> str:
    return (BOOK / f"{page}.md").read_text(encoding="utf-8")


CHAPTERS = [page for page in PAGES if "{code-cell}" in text_of(page)]


def read(chapter: str) -> NotebookNode:
    return jupytext.reads(text_of(chapter), "md:myst", config=JUPYTEXT)


def tagged(notebook: NotebookNode, tag: str) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def parameters(notebook: NotebookNode, profile: str, sidd: str = "") -> dict[str, Any]:
    """What differs from the chapter's own settings."""
    values: dict[str, Any] = {}
    for cell in tagged(notebook, "parameters"):
        values |= cell.metadata.get(profile, {})
        if "sidd = " in cell.source:
            values["sidd"] = sidd
    return values


def execute(chapter: str, profile: str, sidd: str = "") -> NotebookNode:
    """Run a chapter in an empty folder."""
    folder = book.scratch()
    notebook = read(chapter)
    nbformat.write(notebook, folder / "chapter.ipynb")
    # NumPy and PyTorch allocate many large blocks, and huge pages spare them page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    done = papermill.execute_notebook(
        folder / "chapter.ipynb",
        None,
        parameters(notebook, profile, sidd),
        cwd=folder,
        progress_bar={"desc": chapter},
    )
    # The injected cell and the warnings name this machine's folders, which readers do not need.
    done.cells = [cell for cell in done.cells if "injected-parameters" not in cell.metadata.tags]
    for cell in done.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    del done.metadata["papermill"]
    done.metadata.ubsn = {"hardware": devices.hardware()}
    return done


def fingerprint(files: Iterable[Path], *more: object) -> str:
    digest = hashlib.sha256(repr(more).encode())
    for file in sorted(files):
        if file.is_file() and "__pycache__" not in file.parts:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def package_fingerprint() -> str:
    records = book.results.results_folder().glob("records/*")
    return fingerprint([*(ROOT / "ubsn").rglob("*"), *records, ROOT / "requirements.txt"])


def executed(chapter: str, profile: str, sidd: str, folder: Path) -> NotebookNode:
    """The chapter with its outputs. The copy in `folder` serves unless something has changed."""
    data = [(str(file), file.stat().st_size) for file in Path(sidd).rglob("*")] if sidd else []
    stamp = fingerprint([], text_of(chapter), package_fingerprint(), profile, sorted(data))
    path = folder / f"{chapter}.ipynb"
    if path.exists() and json.loads(path.read_bytes())["metadata"]["ubsn"]["stamp"] == stamp:
        print(f"{chapter}: unchanged")
    else:
        notebook = execute(chapter, profile, sidd)
        notebook.metadata.ubsn["stamp"] = stamp
        folder.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, path)
    return nbformat.read(path, 4)
