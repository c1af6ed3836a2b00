"""An MkDocs hook that adds the pages which live outside docs/, and keeps their links right."""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

REPOSITORY = Path(__file__).parents[1]
OUTSIDE = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
    "pipelines/README.md": "kubeflow.md",
    "serving/README.md": "deployment.md",
    "examples/c/rank.c": "rank.c",
}
"""Each one's path in the repository, and in the site."""
_LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#]+")


def on_files(files: Files, config: Any) -> Files:
    for source, page in OUTSIDE.items():
        files.append(File.generated(config, page, abs_src_path=str(REPOSITORY / source)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    folder = Path(page.file.abs_src_path).parent.relative_to(REPOSITORY).as_posix()

    def in_site(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(folder, link[0]))
        target = OUTSIDE.get(target, target.removeprefix("docs/"))
        return posixpath.relpath(target, posixpath.dirname(page.file.src_uri) or ".")

    return _LINK.sub(in_site, markdown)
