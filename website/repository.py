"""Where the project is published, as the workflow's environment tells it."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Repository:
    server: str
    name: str
    """As `owner/project`."""
    commit: str

    @property
    def address(self) -> str:
        return f"{self.server}/{self.name}"

    @property
    def site(self) -> str:
        owner, project = self.name.split("/")
        return f"https://{owner.lower()}.github.io/{project}"

    def source(self, page: str) -> str:
        return f"{self.address}/blob/{self.commit}/book/{page}.md"

    def colab(self, chapter: str) -> str:
        """Colab opens notebooks only from GitHub, so the workflow pushes them to a branch."""
        colab = "https://colab.research.google.com/github"
        return f"{colab}/{self.name}/blob/notebooks/{chapter}.ipynb"


def from_environment() -> Repository | None:
    """Nothing, in a build outside GitHub Actions."""
    if not os.environ.get("GITHUB_REPOSITORY"):
        return None
    return Repository(*(os.environ[f"GITHUB_{key}"] for key in ("SERVER_URL", "REPOSITORY", "SHA")))
