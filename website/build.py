"""Run the chapters that changed, then render the site: `python -m website.build`."""

import os
import shutil
import subprocess
from collections.abc import Mapping

import nbformat
import yaml
from nbformat import NotebookNode

from research import study
from ubsn.errors import require
from website import chapters, live, pages, provenance, repository
from website.chapters import BOOK, BUILD, CHAPTERS, PAGES
from website.repository import Repository

SOURCE = BUILD / "source"
"""What Sphinx is given."""
HTML = BUILD / "html"
NOTEBOOKS = BUILD / "notebooks"
"""What readers download."""


def write_pages(notebooks: Mapping[str, NotebookNode], made: str, home: Repository | None) -> None:
    for page in PAGES:
        footer = pages.links_out(page, home) if home else ""
        if page in CHAPTERS:
            notebook = pages.for_site(notebooks[page], SOURCE / "_static")
            notebook.cells.append(nbformat.v4.new_markdown_cell(footer))
            nbformat.write(notebook, SOURCE / f"{page}.ipynb")
            nbformat.write(pages.for_download(page, home), NOTEBOOKS / f"{page}.ipynb")
        else:
            text = chapters.text_of(page).replace("<!-- provenance -->", made)
            (SOURCE / f"{page}.md").write_text(f"{pages.markdown(text)}\n{footer}\n", "utf-8")


def write_configuration(home: Repository | None) -> None:
    configuration = yaml.safe_load((BOOK / "_config.yml").read_text())
    if home:
        configuration["repository"] = {"url": home.address}
        configuration["html"]["use_repository_button"] = True
    (SOURCE / "_config.yml").write_text(yaml.safe_dump(configuration))
    shutil.copy(BOOK / "_toc.yml", SOURCE)


def render(notebooks: Mapping[str, NotebookNode], command: str) -> None:
    """Always from scratch, because an incremental build forgets its warnings."""
    for stale in (SOURCE, HTML, NOTEBOOKS, BUILD / ".doctrees"):
        shutil.rmtree(stale, ignore_errors=True)
    shutil.copytree(BOOK / "_static", SOURCE / "_static")
    NOTEBOOKS.mkdir()
    home = repository.from_environment()
    write_pages(notebooks, provenance.listing(notebooks, command), home)
    write_configuration(home)
    strict = "-W", "-n", "--keep-going", "-q"
    subprocess.run(["jupyter-book", "build", SOURCE, "--path-output", BOOK, *strict], check=True)
    shutil.copytree(NOTEBOOKS, HTML / "_sources", dirs_exist_ok=True)
    live.install(HTML / "live")


def main() -> None:
    profile = os.environ.get("PROFILE") or "default"
    require(profile in ("default", "paper"), "PROFILE must be default or paper")
    sidd = study.from_environment().sidd
    notebooks = {name: chapters.executed(name, profile, sidd, BUILD / "run") for name in CHAPTERS}
    command = "make book"
    if sidd:
        command += " SIDD=DIR"
    if profile == "paper":
        command += " PROFILE=paper"
    render(notebooks, command)


if __name__ == "__main__":
    main()
