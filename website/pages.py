"""From a chapter to its page on the site, and to the notebook that a reader downloads.

The sources are plain Markdown, which JupyterLab draws too. What only the site has is added here.
"""

import base64
import hashlib
import re
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from website import chapters
from website.repository import Repository

DEMOS = Path(__file__).with_name("demos")
LINK = re.compile(r"\[([^][]+)\]\(([\w-]+)\.md(#[\w-]+)?\)")
HTML_LINK = re.compile(r'href="([\w-]+)\.md')
IMAGE = re.compile(r'<img src="data:image/png;base64,([^"]+)"([^>]*)>')
DEMO = re.compile(r"<!-- demo: (\w+) -->")


def markdown(text: str) -> str:
    """With links to the files that Sphinx is given, and with the live demonstrations."""

    def link(match: re.Match[str]) -> str:
        words, page, anchor = match.groups("")
        suffix = "ipynb" if page in chapters.CHAPTERS else "md"
        return f"[{words}]({page}.{suffix}{anchor})"

    def demo(match: re.Match[str]) -> str:
        html = (DEMOS / f"{match[1]}.html").read_text(encoding="utf-8")
        return f"```{{raw}} html\n{html}```"

    return DEMO.sub(demo, LINK.sub(link, text))


def links_out(page: str, repository: Repository) -> str:
    """A line for the end of a page."""
    links = [f"[This page's source]({repository.source(page)})"]
    if page in chapters.CHAPTERS:
        links.append(f"[Open in Colab]({repository.colab(page)})")
    return " \N{MIDDLE DOT} ".join(links)


def for_site(notebook: NotebookNode, static: Path) -> NotebookNode:
    """Changes an executed chapter in place. Its figures become files under `static`."""
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = markdown(cell.source)
        elif cell.source.startswith("%%terminal"):
            _show_commands(cell)
        for output in cell.get("outputs", ()):
            if said := output.get("data", {}).get("text/markdown"):
                output.data["text/markdown"] = LINK.sub(r"[\1](\2.html\3)", said)
            if html := output.get("data", {}).get("text/html"):
                html = HTML_LINK.sub(r'href="\1.html', html)
                output.data["text/html"] = IMAGE.sub(lambda m: _enlargeable(m, static), html)
    return notebook


def _enlargeable(image: re.Match[str], static: Path) -> str:
    png = base64.b64decode(image[1])
    name = f"figures/{hashlib.sha256(png).hexdigest()[:16]}.png"
    (static / "figures").mkdir(exist_ok=True)
    (static / name).write_bytes(png)
    address = f"_static/{name}"
    return f'<a href="{address}" title="Enlarge"><img src="{address}"{image[2]}></a>'


def _show_commands(cell: NotebookNode) -> None:
    """The cell becomes the commands as they ran, ready to be pasted into a terminal."""
    lines = "".join(output.text for output in cell.outputs).splitlines(keepends=True)
    cell.source = "".join(line[2:] for line in lines if line.startswith("$ ")).strip()
    said = "".join(line for line in lines if not line.startswith("$ "))
    cell.outputs = [nbformat.v4.new_output("stream", text=said)] if said else []


def for_download(chapter: str, repository: Repository | None) -> NotebookNode:
    """A notebook without outputs that stands alone. Its first cell says what to install."""

    def link(match: re.Match[str]) -> str:
        words, page, anchor = match.groups("")
        return f"[{words}]({repository.site}/{page}.html{anchor})" if repository else words

    notebook = chapters.read(chapter)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = LINK.sub(link, cell.source)
    if repository:
        address = f"git+{repository.address}@{repository.commit}"
        install = f'%pip install --quiet "ubsn[notebook] @ {address}"'
    else:
        install = '# Install the package first. In a clone: pip install ".[notebook]"'
    notebook.cells.insert(0, nbformat.v4.new_code_cell(install))
    notebook.metadata.pop("jupytext", None)
    return notebook
