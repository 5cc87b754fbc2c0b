"""The examples in the docstrings of the public names give what they show."""

import doctest
import inspect

import pytest

import bayesda

pytestmark = pytest.mark.slow

# These are only ever returned or raised, so they are shown in the examples of other names.
WITHOUT_EXAMPLE = {
    "BayesdaWarning",
    "Comparison",
    "ConvergenceError",
    "ConvergenceWarning",
    "Evaluation",
    "plots",
}
NEEDS = {"TextTopics": "tomotopy", "VisualWords": "cv2"}


def documented():
    """Yield each public name, and each of our own methods that has an example, with its object."""
    for name in sorted(set(bayesda.__all__) - WITHOUT_EXAMPLE):
        member = getattr(bayesda, name)
        yield pytest.param(name, member, id=name)
        for method in vars(member) if inspect.isclass(member) else ():
            if not method.startswith("_") and ">>>" in (getattr(member, method).__doc__ or ""):
                yield pytest.param(name, getattr(member, method), id=f"{name}.{method}")


@pytest.mark.parametrize(("name", "member"), list(documented()))
def test_the_example_gives_what_it_shows(name, member, tmp_path, monkeypatch):
    if name in NEEDS:
        pytest.importorskip(NEEDS[name])
    monkeypatch.chdir(tmp_path)
    # The namespace starts empty, so an example has to import all that it uses.
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(member), {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
