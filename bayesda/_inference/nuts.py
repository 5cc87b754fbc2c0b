"""NumPyro's NUTS, in coordinates where the posterior is roughly a standard normal."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from numpyro.infer import NUTS

from bayesda._base.precision import devices_for, working
from bayesda._base.progress import Advance
from bayesda._base.threads import thread_count
from bayesda._inference.laplace import Basin, Gaussian
from bayesda._inference.target import Target
from bayesda._kernels.callback import lend_cores

#: Chains start this many of the Gaussian's standard deviations out, so that R-hat can see a
#: chain that does not come back.
_SPREAD = 1.5


class Settings(NamedTuple):
    """What a compiled sampler depends on."""

    warmup: int
    target_accept: float
    max_tree_depth: int


def sample(
    target: Target,
    basins: list[Basin],
    settings: Settings,
    *,
    chains: int,
    draws: int,
    seed: int,
    advance: Advance,
    backend: str,
) -> dict[str, np.ndarray]:
    """Return ``affinity`` and the sampler's statistics, each with axes (chain, draw, ...).

    Each chain has its own thread, device and key, so the draws do not depend on the scheduling.
    """
    devices, stop = devices_for(backend), threading.Event()
    gaussian, centres = basins[0].gaussian, _centres(basins, chains)

    def run(chain: int) -> dict[str, np.ndarray]:
        kept = []
        with working(backend):
            key = jax.random.fold_in(jax.random.key(seed), chain)
            key, *problem = jax.device_put((key, target, gaussian), devices[chain % len(devices)])
            state = _init(key, centres[chain], *problem, settings)
            for iteration in range(settings.warmup + draws):
                if stop.is_set():
                    return {}
                state, record = _step(state, *problem, settings)
                record = jax.device_get(record)
                if iteration >= settings.warmup:
                    kept.append(record)
                advance(1)
        return jax.tree.map(lambda *x: np.stack(x), *kept)

    # Devices that set_host_device_count makes are no more cores.
    threads = min(chains, thread_count() if devices[0].platform == "cpu" else len(devices))
    lend_cores(threads)
    with ThreadPoolExecutor(threads) as pool:
        try:
            return jax.tree.map(lambda *x: np.stack(x), *pool.map(run, range(chains)))
        finally:
            stop.set()


def _centres(basins: list[Basin], chains: int) -> list[np.ndarray]:
    """Share the chains among the modes by their mass, so that a close rival is noticed."""
    gaussian, masses = basins[0].gaussian, np.cumsum([basin.share for basin in basins])
    homes = np.searchsorted(masses, (np.arange(chains) + 0.5) / chains)
    offsets = (basins[home].gaussian.mode - gaussian.mode for home in homes)
    undo = (
        (lambda x: x / gaussian.factor)
        if gaussian.factor.ndim == 1
        else functools.partial(np.linalg.solve, gaussian.factor)
    )
    return [undo(offset) if offset.any() else offset for offset in offsets]


def _kernel(target: Target, gaussian: Gaussian, settings: Settings) -> NUTS:
    return NUTS(
        potential_fn=lambda z: target.potential(gaussian.at(z)),
        step_size=0.25,
        target_accept_prob=settings.target_accept,
        max_tree_depth=settings.max_tree_depth,
    )


@jax.jit(static_argnames="settings")
def _init(key: Array, centre: Array, target: Target, gaussian: Gaussian, settings: Settings) -> Any:
    place, key = jax.random.split(key)
    start = centre + _SPREAD * jax.random.normal(place, gaussian.mode.shape)
    state = _kernel(target, gaussian, settings).init(key, settings.warmup, start)
    # Give every leaf the type that it will have after a step, so that steps compile once.
    return jax.tree.map(lambda x: x.astype(x.dtype), state)


@jax.jit(static_argnames="settings")
def _step(
    state: Any, target: Target, gaussian: Gaussian, settings: Settings
) -> tuple[Any, dict[str, Array]]:
    kernel = _kernel(target, gaussian, settings)
    kernel.init(state.rng_key, settings.warmup, state.z)  # builds the kernel; the result is unused
    state = kernel.sample(state, (), {})
    return state, {
        "affinity": target.transform(gaussian.at(state.z)),
        "lp": -state.potential_energy,
        "energy": state.energy,
        "diverging": state.diverging,
        "acceptance_rate": state.accept_prob,
        "n_steps": state.num_steps,
        "step_size": state.adapt_state.step_size,
    }
