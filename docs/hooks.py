"""MkDocs hooks that make one source read well in the repository, in `help()` and on the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

EXAMPLES = Path(__file__).parents[1] / "examples"


def on_files(files, config):
    """Give each example script a page."""
    for script in sorted(EXAMPLES.glob("*.py")):
        page = f"# {script.name}\n\n```python\n{script.read_text(encoding='utf-8')}```\n"
        files.append(File.generated(config, f"examples/{script.stem}.md", content=page))
    return files


def on_page_markdown(markdown, **_):
    """Point the links to example scripts at those pages."""
    return re.sub(r"\]\(\.\./(examples/\w+)\.py\)", r"](\1.md)", markdown)


def on_page_content(html, **_):
    """Leave defaults to the signatures: parameters described together would all get the first's."""
    return re.sub(r", default:\s*<code>.*?</code>\s*", "", html)
