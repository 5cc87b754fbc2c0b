"""Guard against running JAX after a fork, since a child that waits for JAX's threads hangs."""

import os
import sys

_inherited = False


def check_not_forked() -> None:
    """Refuse to run JAX in a process that was forked after JAX had started."""
    if _inherited:
        raise RuntimeError(
            "this process was forked from one that had already run JAX, and would hang. Start "
            'workers with multiprocessing.get_context("spawn"), or with joblib. The closed-form '
            "methods, exact distances and search need no JAX, and work after a fork"
        )


def _after_fork() -> None:
    """Note, in a new child process, whether its parent had started JAX."""
    global _inherited
    # JAX has no public way to ask whether it has started that does not also start it. If the
    # private way has gone, a JAX that was imported counts as started.
    bridge = sys.modules.get("jax._src.xla_bridge")
    _inherited = bool(getattr(bridge, "_backends", "jax" in sys.modules))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
