"""Import an optional dependency, or say how to install it."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Return the module that an extra brings."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {module.partition('.')[0]}, from the {extra!r} extra. In the folder "
            f'that bayesda was installed from, run: pip install ".[{extra}]"'
        ) from error
