"""NumPyro's NUTS, in coordinates where the posterior is nearly standard."""

import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Array
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState

from bayesda._base.precision import devices_for, working
from bayesda._base.progress import Advance
from bayesda._base.threads import thread_count, thread_map
from bayesda._kernels.callback import lend_cores
from bayesda._mixture.laplace import Basin, Gaussian, shares
from bayesda._mixture.posterior import Target

#: Chains start this many of the Gaussian's standard deviations out, so that R-hat can see a
#: chain that does not come back.
_SPREAD = 1.5
_STRIDE = 25  # iterations that an accelerator runs between copies to the host
_T = TypeVar("_T")


class NutsSettings(NamedTuple):
    """The options that are compiled into the sampler."""

    warmup: int
    target_accept: float
    max_tree_depth: int


def sample(
    target: Target,
    basins: list[Basin],
    settings: NutsSettings,
    *,
    chains: int,
    draws: int,
    seed: int,
    advance: Advance,
    backend: str,
) -> dict[str, np.ndarray]:
    """Return ``affinity`` and the sampler's statistics, each with axes (chain, draw, ...).

    Each chain has its own key, so the draws do not depend on the scheduling. On a CPU each also
    has a thread. An accelerator runs its chains as one batch, and many iterations to a call.
    """
    devices = devices_for(backend)
    stop = threading.Event()
    gaussian = basins[0].gaussian
    centres = np.array(_centres(basins, chains))
    on_cpu = _is_cpu(devices[0])
    total = settings.warmup + draws
    groups = np.array_split(np.arange(chains), chains if on_cpu else min(chains, len(devices)))
    stride = 1 if on_cpu else _STRIDE

    def run(group: int) -> dict[str, np.ndarray]:
        kept, numbers = [], groups[group]
        with working(backend):
            keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), numbers)
            keys, *problem = jax.device_put((keys, target, gaussian), devices[group % len(devices)])
            states = _init(keys, centres[numbers], *problem, settings)
            for done in range(0, total, stride):
                if stop.is_set():
                    return {}
                states, records = _advance(states, *problem, settings, stride)
                kept.append(jax.device_get(records))
                advance(min(stride, total - done) * len(numbers))
        return jax.tree.map(lambda *x: np.concatenate(x, 1)[:, settings.warmup : total], *kept)

    # On a CPU, the extra devices that ``set_host_device_count`` makes bring no more cores.
    threads = min(len(groups), thread_count() if on_cpu else len(devices))
    lend_cores(threads)
    try:
        runs = list(thread_map(run, range(len(groups)), threads=threads))
    finally:
        stop.set()  # After Ctrl-C, this ends the chains that are still running.
    return jax.tree.map(lambda *x: np.concatenate(x), *runs)


def _is_cpu(device: "jax.Device") -> bool:
    return bool(device.platform == "cpu")


def _centres(basins: list[Basin], chains: int) -> list[np.ndarray]:
    """Return the mode that each chain starts near, in the heaviest mode's standard coordinates.

    The chains are shared among the modes by their mass, so that a close rival is noticed.
    """
    gaussian = basins[0].gaussian
    homes = np.searchsorted(np.cumsum(shares(basins)), (np.arange(chains) + 0.5) / chains)
    centres = []
    for home in homes:
        offset = np.asarray(basins[home].gaussian.mode - gaussian.mode)
        if not offset.any():
            centres.append(offset)
        elif gaussian.factor.ndim == 1:
            centres.append(offset / np.asarray(gaussian.factor))
        else:
            centres.append(np.linalg.solve(gaussian.factor, offset))
    return centres


def _kernel(target: Target, gaussian: Gaussian, settings: NutsSettings) -> NUTS:
    return NUTS(
        potential_fn=lambda z: target.potential(gaussian.at(z)),
        step_size=0.25,
        target_accept_prob=settings.target_accept,
        max_tree_depth=settings.max_tree_depth,
    )


def _over_chains(function: Callable[..., _T], *batches: object) -> _T:
    """Map a function over the chains. A single chain avoids ``vmap``, whose branches are slower."""
    if len(jax.tree.leaves(batches)[0]) > 1:
        return jax.vmap(function)(*batches)
    return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], batches)))


@jax.jit(static_argnames="settings")
def _init(
    keys: Array, centres: Array, target: Target, gaussian: Gaussian, settings: NutsSettings
) -> HMCState:
    """Start each chain at a random point around its centre."""

    def chain(key: Array, centre: Array) -> HMCState:
        place, key = jax.random.split(key)
        start = centre + _SPREAD * jax.random.normal(place, gaussian.mode.shape)
        state = _kernel(target, gaussian, settings).init(key, settings.warmup, start)
        # Give every leaf the type that it will have after a step, so that steps compile once.
        return jax.tree.map(lambda x: x.astype(x.dtype), state)

    return _over_chains(chain, keys, centres)


@jax.jit(static_argnames=("settings", "iterations"))
def _advance(
    states: HMCState, target: Target, gaussian: Gaussian, settings: NutsSettings, iterations: int
) -> tuple[HMCState, dict[str, Array]]:
    """Run each chain for some iterations. Return the new states, and a record of each iteration."""

    def chain(state: HMCState) -> tuple[HMCState, dict[str, Array]]:
        return jax.lax.scan(
            lambda x, _: _step(x, target, gaussian, settings),
            state,
            length=iterations,
            unroll=iterations == 1,
        )

    return _over_chains(chain, states)


def _step(
    state: HMCState, target: Target, gaussian: Gaussian, settings: NutsSettings
) -> tuple[HMCState, dict[str, Array]]:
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
