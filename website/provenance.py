"""Where each figure and table came from, read from the chapters that have been run."""

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from nbformat import NotebookNode

from ubsn import book

COLUMNS = "chapter", "result", "command", "data", "seeds", "on", "time (s)"


def listing(notebooks: Mapping[str, NotebookNode], command: str) -> str:
    """A Markdown table, its key to the machines, and the versions of the main libraries."""
    rows: list[tuple[str, ...]] = [COLUMNS, ("---",) * len(COLUMNS)]
    letters: dict[str, str] = {}
    for chapter, notebook in notebooks.items():
        for about, live in _results(notebook):
            made = book.record(about["record"]).attrs if about["record"] else live
            title = about["caption"].split(". ")[0].rstrip(".")
            rows.append(
                (
                    f"[{chapter}]({chapter}.md)",
                    f"{about['kind'].title()}: {title}",
                    f"`{made.get('command', command)}`",
                    made["data"],
                    ", ".join(map(str, made["seeds"])),
                    letters.setdefault(made["hardware"], chr(ord("A") + len(letters))),
                    f"{made['seconds']:,.1f}".removesuffix(".0"),
                )
            )
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    machines = "; ".join(f"**{letter}** {name}" for name, letter in letters.items())
    names = "ubsn", "torch", "numpy", "scikit-image", "thop", "jupyter-book", "papermill"
    versions = ", ".join(f"{name} {version(name)}" for name in names)
    python = platform.python_version()
    return f"{table}\n\nHardware: {machines}.\n\nBuilt with Python {python}, {versions}.\n"


def _results(notebook: NotebookNode) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """What each output says of itself, and how it was made if it is live."""
    seconds = 0.0
    data = "none"
    for cell in notebook.cells:
        seconds += cell.metadata.get("papermill", {}).get("duration") or 0
        for output in cell.get("outputs", ()):
            about = output.get("metadata", {}).get("ubsn")
            if not about:
                continue
            if about["kind"] == "source":
                data = about["data"]
            else:
                hardware = notebook.metadata.ubsn["hardware"]
                yield about, {"data": data, "seeds": [0], "seconds": seconds, "hardware": hardware}
            seconds = 0.0
