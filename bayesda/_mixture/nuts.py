"""NumPyro's NUTS, in coordinates where the posterior is nearly standard, and its diagnostics."""

import threading
from collections.abc import Callable
from typing import NamedTuple, TypedDict, TypeVar

import jax
import numpy as np
from arviz_stats.base import array_stats
from jaxtyping import Array
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState
from scipy.sparse.csgraph import connected_components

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


# Judge a sampler's chains, and say what to do about those that cannot be trusted.

MAX_RHAT = 1.02
MIN_ESS_A_CHAIN = 100
#: Two chains are in different modes if some parameter's means are this many deviations apart.
_APART = 4.0


class ChainGroup(TypedDict):
    """Some chains that are in the same mode, and their mean log-density."""

    chains: list[int]
    mean_lp: float


class Diagnostics(TypedDict):
    """The worst of the parameters' diagnostics."""

    max_rhat: float
    min_ess: float
    divergences: int
    modes: list[ChainGroup]


def diagnose(affinity: np.ndarray, lp: np.ndarray, diverging: np.ndarray) -> Diagnostics:
    """Summarise draws of the free affinities, which have the axes (chain, draw, pair).

    The rank-normalised R-hat and the bulk effective sample size are ArviZ's.
    """
    theta = np.log(affinity)
    chains = theta
    if len(theta) == 1:  # ArviZ needs two chains for R-hat, so the halves of this one stand in.
        half = theta.shape[1] // 2
        chains = np.concatenate([theta[:, :half], theta[:, -half:]])
    with np.errstate(all="ignore"):  # A stuck chain gives NaN, which ``sampling_failure`` reports.
        rhat = array_stats.rhat(chains, chain_axis=0, draw_axis=1)
        ess = array_stats.ess(theta, chain_axis=0, draw_axis=1)
    return Diagnostics(
        max_rhat=float(rhat.max()),
        min_ess=float(ess.min()),
        divergences=int(diverging.sum()),
        modes=[ChainGroup(chains=x, mean_lp=float(lp[x].mean())) for x in _chains_by_mode(theta)],
    )


def _chains_by_mode(theta: np.ndarray) -> list[list[int]]:
    """Group the chains whose means are close in every parameter."""
    means = theta.mean(axis=1)
    variances = theta.var(axis=1)
    gaps = np.abs(means[:, None] - means)
    scales = np.sqrt((variances[:, None] + variances) / 2)
    count, labels = connected_components((gaps <= _APART * scales).all(axis=2))
    return [np.flatnonzero(labels == mode).tolist() for mode in range(count)]


def sampling_failure(diagnostics: Diagnostics, chains: int) -> str | None:
    """Say all that is wrong with the chains, and what to do. If nothing is, return ``None``."""
    faults, remedies = [], []
    modes = diagnostics["modes"]
    if len(modes) > 1:
        groups = (f"chains {m['chains']} at mean log-density {m['mean_lp']:.1f}" for m in modes)
        faults.append(f"the chains settled in {len(modes)} different modes ({'; '.join(groups)})")
        remedies.append(
            "look at each group in fit.posterior, since the summaries pool them all, or narrow "
            "the model with bounded=True or a tighter prior"
        )
    if not diagnostics["max_rhat"] < MAX_RHAT:
        faults.append(f"R-hat reaches {diagnostics['max_rhat']:.3f} (aim: below {MAX_RHAT})")
    if not diagnostics["min_ess"] >= MIN_ESS_A_CHAIN * chains:
        faults.append(
            f"the effective sample size falls to {diagnostics['min_ess']:.0f} "
            f"(aim: {MIN_ESS_A_CHAIN * chains})"
        )
    if faults and not remedies:
        remedies.append("raise warmup and draws")
    if diagnostics["divergences"]:
        faults.append(f"{diagnostics['divergences']} steps were divergent")
        remedies.append("raise target_accept towards 0.99")
    if not faults:
        return None
    wrong, advice = ", and ".join(faults), ", and ".join(remedies)
    return f"the posterior is not yet reliable: {wrong}. To mend it, {advice}"
