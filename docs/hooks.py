"""MkDocs hooks. The site mirrors the repository's layout, so that relative links work in both."""

import functools
import re
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import generate_reference
import griffe
import nbformat
from mkdocs.structure.files import File, Files
from nbconvert import MarkdownExporter
from nbconvert.preprocessors import ExecutePreprocessor

ROOT = Path(__file__).parents[1]
TUTORIAL_PATH = ROOT / "docs/tutorial.ipynb"
_SOURCE_PATTERNS = (
    "README.md",
    "CHANGELOG.md",
    "docs/*.*",
    "docs/*/*.md",
    "examples/*.*",
    "runs/published/**/*.*",
)


def on_files(files: Files, config: Any) -> Files:
    source_paths = sorted(path for pattern in _SOURCE_PATTERNS for path in ROOT.glob(pattern) if path.is_file())
    directories = (ROOT / "examples", *ROOT.glob("runs/published/**/"))
    generated = {directory / "README.md": _render_directory_index(directory) for directory in directories}
    generated |= _render_tutorial(TUTORIAL_PATH.read_text("utf-8"))
    theme_files = [file for file in files if file.src_dir != config.docs_dir]
    return Files(
        [
            *theme_files,
            *(File(_get_uri(path), str(ROOT), config.site_dir, use_directory_urls=False) for path in source_paths),
            *(
                File.generated(config, _get_uri(path), content=content)
                for path, content in generated.items()
                if not path.exists()
            ),
        ]
    )


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Redirect directory and notebook links in `markdown`. If `page` is the API reference, append its directives."""

    def rewrite_link(link: re.Match) -> str:
        target = ROOT / Path(page.file.src_uri).parent / link[1]
        if target.suffix == ".ipynb" and not page.file.generated_by:
            return link[0].replace(".ipynb)", ".md)")
        return f"]({link[1].rstrip('/')}/README.md)" if target.is_dir() else link[0]

    markdown = re.sub(r"\]\(([\w./-]+)\)", rewrite_link, markdown)
    if page.file.src_uri == "docs/reference/api.md":
        markdown += generate_reference.render_api_directives()
    return markdown


class ExampleFormatter(griffe.Extension):
    """A griffe extension that formats a docstring's `Example:` section as a Python code block."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring and "\nExample:\n" in obj.docstring.value:
            text, example = obj.docstring.value.replace("  # doctest: +SKIP", "").split("\nExample:\n")
            obj.docstring.value = f"{text}\n```python\n{textwrap.dedent(example)}\n```"

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        cls.members.pop("__new__", None)  # A named tuple's __new__ has no importable module.


def _get_uri(path: Path) -> str:
    return path.relative_to(ROOT).as_posix()


@functools.cache  # `mkdocs serve` rebuilds after every edit to any page.
def _render_tutorial(notebook_json: str) -> dict[Path, str | bytes]:
    """Execute `notebook_json` in a temporary directory. Return the Markdown page and output images by path."""
    notebook = nbformat.reads(notebook_json, as_version=4)
    notebook.cells.insert(1, nbformat.v4.new_markdown_cell(f"[Download the notebook]({TUTORIAL_PATH.name})."))
    with tempfile.TemporaryDirectory() as working_directory:
        ExecutePreprocessor().preprocess(notebook, {"metadata": {"path": working_directory}})
    markdown, resources = MarkdownExporter().from_notebook_node(notebook)
    images = {TUTORIAL_PATH.with_name(name): image for name, image in resources["outputs"].items()}
    return {TUTORIAL_PATH.with_suffix(".md"): markdown, **images}


def _render_directory_index(directory: Path) -> str:
    names = sorted(path.name for path in directory.iterdir() if path.name != "__pycache__")
    return f"# {_get_uri(directory)}\n\n" + "".join(f"- [{name}]({name})\n" for name in names)
