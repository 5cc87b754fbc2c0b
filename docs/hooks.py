"""MkDocs hooks, which add the pages at the top of the repository and typeset the formulas."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

# This is how pymdownx.arithmatex marks a formula: a span within a line, or a div for a display.
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the changelog and the guide for contributors, with links that work from the site."""
    for name in ("CHANGELOG.md", "CONTRIBUTING.md"):
        text = Path(config.docs_dir).with_name(name).read_text(encoding="utf-8")
        files.append(File.generated(config, name.lower(), content=text.replace("](docs/", "](")))
    return files


def on_page_content(content: str, page: Page, **_: object) -> str:
    """Typeset a page's formulas, and link the pages that a docstring names by their paths."""
    if page.url.startswith("api/"):
        content = re.sub(r"docs/([\w-]+)\.md", r'<a href="../\1.html">\g<0></a>', content)
    return FORMULA.sub(typeset, content)


def typeset(formula: re.Match[str]) -> str:
    """Turn a formula into MathML, which a browser draws with no script and no download."""
    tag, latex = formula.groups()
    mathml = convert(html.unescape(latex), display="block" if tag == "div" else "inline")
    # A browser leaves space round an operator, but not round the name of a function.
    return re.sub(r"<mi>(log|exp)</mi>", r'<mo lspace="0.15em" rspace="0.15em">\1</mo>', mathml)
