"""A Markdown extension for the site. It typesets the formulas, and mends links between files."""

import html
import re

from latex2mathml.converter import convert
from markdown import Extension, Markdown
from markdown.postprocessors import Postprocessor
from markdown.preprocessors import Preprocessor

# This is how pymdownx.arithmatex marks a formula: a span within a line, or a div for a display.
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


class Links(Preprocessor):
    """Make links that work from the site, out of paths from the top of the repository."""

    def run(self, lines: list[str]) -> list[str]:
        """Mend those in the changelog and the guide for contributors, and those in docstrings."""
        text = "\n".join(lines).replace("](docs/", "](")
        return re.sub(r"(?<![`/])docs/([\w-]+\.md)", r"[\g<0>](../\1)", text).split("\n")


class Formulas(Postprocessor):
    """Turn each formula into MathML, which a browser draws with no script and no download."""

    def run(self, text: str) -> str:
        """Typeset a page."""
        return FORMULA.sub(typeset, text)


def typeset(formula: re.Match[str]) -> str:
    """Return one formula as MathML."""
    tag, latex = formula.groups()
    mathml = convert(html.unescape(latex), display="block" if tag == "div" else "inline")
    # A browser leaves space round an operator, but not round the name of a function.
    return re.sub(r"<mi>(log|exp)</mi>", r'<mo lspace="0.15em" rspace="0.15em">\1</mo>', mathml)


class Site(Extension):
    """The two steps together."""

    def extendMarkdown(self, md: Markdown) -> None:
        """Mend the links once snippets are in and code is set aside, and typeset last."""
        md.preprocessors.register(Links(md), "links", 10)
        md.postprocessors.register(Formulas(md), "formulas", 0)
