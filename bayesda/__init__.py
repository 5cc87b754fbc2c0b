"""Learn which bins of a histogram belong together, and search with the distance that follows.

``__init__.pyi`` lists the public names. Each is imported on first use, so that importing the
package, and ``bayesda --help``, do not wait for JAX.
"""

import lazy_loader as _lazy_loader

from bayesda._base import forking as _forking  # noqa: F401  (It has to see every fork.)

__version__ = "0.5.0"

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
