"""Captioned figures and tables, drawn alike in a notebook and on the site."""

import base64
import io
import shlex
import subprocess
import sys
import warnings
from html import escape
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn
from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from ubsn.book import results
from ubsn.book.data import scratch
from ubsn.errors import require


def begin(data: str = "") -> None:
    """Set the figures' style, and tell the reader what data the chapter's live cells use."""
    warnings.filterwarnings("ignore", "IProgress not found")  # tqdm's plain bars serve as well.
    style = {"figure.constrained_layout.use": True, "figure.figsize": (6.4, 3.4)}
    seaborn.set_theme("notebook", "whitegrid", "colorblind", font_scale=0.9, rc=style)
    if data:
        text = f"*The cells of this chapter ran on **{data}**. Stored results name their own data.*"
        _show({"text/markdown": text, "text/plain": text}, kind="source", data=data)


def say(text: str) -> None:
    """A paragraph of Markdown."""
    display({"text/markdown": text, "text/plain": text}, raw=True)


def table(rows: Any, caption: str, record: str = "") -> None:
    """A frame, or a list of rows. Cells are text, but those of a column `evidence` are HTML."""
    frame = pd.DataFrame(rows).fillna("")
    cells = frame.map(lambda value: format(value, _form(value)))
    plain = "\n".join(" | ".join(row) for row in [list(cells), *cells.to_numpy()])
    for column in cells.columns.difference(["evidence"]):
        cells[column] = cells[column].map(escape)
    body = cells.rename(columns=escape).to_html(index=False, escape=False, border=0, justify="left")
    body = f'<div class="ubsn-table" tabindex="0">{body}</div>'
    captioned(body, caption, plain, "table", record)


def _form(value: object) -> str:
    return ".2f" if isinstance(value, float) else "," if type(value) is int else ""


def figure(drawing: Figure, caption: str, alt: str, record: str = "") -> None:
    """A figure, with its description for those who cannot see it."""
    png = io.BytesIO()
    drawing.savefig(png, format="png", dpi=150)
    plt.close(drawing)
    address = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    width = round(100 * drawing.get_figwidth())
    body = f'<img src="{address}" alt="{escape(alt)}" width="{width}">'
    captioned(body, caption, alt, "figure", record)


def captioned(body: str, caption: str, plain: str, kind: str, record: str = "") -> None:
    """HTML above its caption, which ends with the origin of the record, if one is named."""
    text = caption
    if record:
        about = results.record(record).attrs
        text += f" From a stored record. Data: {about['data']}. Hardware: {about['hardware']}."
    html = f'<figure class="ubsn-{kind}s">{body}<figcaption>{escape(text)}</figcaption></figure>'
    _show({"text/html": html, "text/plain": plain}, kind=kind, caption=caption, record=record)


def terminal() -> Path:
    """A new folder, in which each line of a `%%terminal` cell then runs as a `ubsn` command.

    `$name` stands for a variable of the notebook. A command that fails stops the cell.
    """
    folder = scratch()
    shell: Any = get_ipython()

    def run(_: str, cell: str) -> None:
        for line in cell.strip().splitlines():
            command = shell.var_expand(line)
            arguments = [sys.executable, "-m", *shlex.split(command)]
            done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
            require(done.returncode == 0, done.stderr)
            print(f"$ {command}\n{done.stderr}{done.stdout}", end="")

    shell.register_magic_function(run, "cell", "terminal")
    return folder


def _show(shown: dict[str, str], **about: str) -> None:
    """The site's list of results reads `about` from the notebook."""
    display(shown, raw=True, metadata={"ubsn": about})
