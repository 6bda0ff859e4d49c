"""The chapters' stored outputs, for nbval. `python -m website.expected [CHAPTER...]` renews them.

Chapters run with their `test` parameters, on the simulated camera. A cell whose output hangs on
training or timing carries the tag `nbval-ignore-output`, and asserts bounds instead.

This module is also the pytest plugin that tells nbval how to compare.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from nbformat import NotebookNode

STORED = Path(__file__).resolve().parents[1] / "tests" / "expected.json"
DECIMAL = re.compile(r"([-+]?\d+\.\d+)")


class Printed(str):
    """Text that equals other text if only its decimals differ, as they do between processors.

    They may differ by one in the last place, or by 0.2%. Whole numbers and words must be the same.
    """

    def __ne__(self, other: object) -> bool:
        ours = DECIMAL.split(self)
        theirs = DECIMAL.split(str(other))
        if ours[::2] != theirs[::2]:
            return True
        return not all(map(_close, ours[1::2], theirs[1::2]))


def _close(stored: str, found: str) -> bool:
    last_place = 10.0 ** -len(stored.partition(".")[2])
    return abs(float(stored) - float(found)) <= max(1.01 * last_place, 0.002 * abs(float(stored)))


def pytest_runtest_setup(item: Any) -> None:
    item.parent.skip_compare += ("text/html", "text/markdown", "stderr")
    item.sanitize = Printed


def checked(notebook: NotebookNode) -> list[NotebookNode]:
    code = (cell for cell in notebook.cells if cell.cell_type == "code")
    return [cell for cell in code if "nbval-ignore-output" not in cell.metadata.get("tags", ())]


def graft(chapter: str, notebook: NotebookNode, values: dict[str, Any]) -> NotebookNode:
    """Give a chapter's notebook its stored outputs, and these values of its parameters."""
    stored = json.loads(STORED.read_text())[chapter]
    for cell, outputs in zip(checked(notebook), stored, strict=True):
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += "".join(f"\n{name} = {value!r}" for name, value in values.items())
        cell.execution_count = 1  # or nbval would take the cell for one that was never run
        cell.outputs = [_output(output) for output in outputs]
    return notebook


def _output(stored: dict[str, list[str]]) -> NotebookNode:
    if "stdout" in stored:
        return nbformat.v4.new_output("stream", text="\n".join(stored["stdout"]))
    return nbformat.v4.new_output("display_data", {"text/plain": "\n".join(stored["text"])})


def _stored(output: NotebookNode) -> dict[str, list[str]]:
    if output.output_type == "stream":
        return {"stdout": output.text.split("\n")}
    return {"text": output.data["text/plain"].split("\n")}


def main(names: list[str]) -> None:
    # Imported here, so that nbval's own process need not load PyTorch.
    from nbval.plugin import coalesce_streams

    from website import chapters

    stored = json.loads(STORED.read_text())
    for name in names or chapters.CHAPTERS:
        # As JupyterLab would save it, so that saving there changes only what was edited.
        text = jupytext.writes(chapters.read(name), "md:myst", config=chapters.JUPYTEXT)
        (chapters.BOOK / f"{name}.md").write_text(text, encoding="utf-8")
        cells = checked(chapters.execute(name, "test"))
        stored[name] = [[_stored(o) for o in coalesce_streams(cell.outputs)] for cell in cells]
        kept = {chapter: stored[chapter] for chapter in chapters.CHAPTERS if chapter in stored}
        STORED.write_text(json.dumps(kept, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
