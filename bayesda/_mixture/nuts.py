"""NumPyro's NUTS, in coordinates where the posterior is nearly standard, and its diagnostics."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Array
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri
from scipy.stats import rankdata

from bayesda._base.precision import devices_for, working
from bayesda._base.progress import Advance
from bayesda._base.threads import result_of, thread_count
from bayesda._kernels.callback import lend_cores
from bayesda._mixture.laplace import Basin, Gaussian
from bayesda._mixture.posterior import Target

#: Chains start this many of the Gaussian's standard deviations out, so that R-hat can see a
#: chain that does not come back.
_SPREAD = 1.5
_STRIDE = 25  # iterations that an accelerator runs between copies to the host
_T = TypeVar("_T")


class NutsSettings(NamedTuple):
    """What a compiled sampler depends on."""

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
    devices, stop = devices_for(backend), threading.Event()
    gaussian, centres = basins[0].gaussian, np.array(_centres(basins, chains))
    on_cpu, total = _is_cpu(devices[0]), settings.warmup + draws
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

    # Devices that set_host_device_count makes are no more cores.
    threads = min(len(groups), thread_count() if on_cpu else len(devices))
    lend_cores(threads)
    with ThreadPoolExecutor(threads) as pool:
        try:
            runs = [pool.submit(run, group) for group in range(len(groups))]
            return jax.tree.map(lambda *x: np.concatenate(x), *map(result_of, runs))
        finally:
            stop.set()


def _is_cpu(device: "jax.Device") -> bool:
    return bool(device.platform == "cpu")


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


def _kernel(target: Target, gaussian: Gaussian, settings: NutsSettings) -> NUTS:
    return NUTS(
        potential_fn=lambda z: target.potential(gaussian.at(z)),
        step_size=0.25,
        target_accept_prob=settings.target_accept,
        max_tree_depth=settings.max_tree_depth,
    )


def _over_chains(function: Callable[..., _T], *batches: object) -> _T:
    """``vmap``, but a single chain runs as it is, without the selects that a batch needs."""
    if len(jax.tree.leaves(batches)[0]) > 1:
        return jax.vmap(function)(*batches)
    return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], batches)))


@jax.jit(static_argnames="settings")
def _init(
    keys: Array, centres: Array, target: Target, gaussian: Gaussian, settings: NutsSettings
) -> HMCState:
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


MAX_RHAT = 1.02
MIN_ESS_A_CHAIN = 100
_APART = 4.0  # standard deviations between two chains' means that mark different modes


def diagnose(affinity: np.ndarray, lp: np.ndarray, diverging: np.ndarray) -> dict[str, Any]:
    """Summarise draws with axes (chain, draw, pair), as Vehtari et al. (2021) do.

    It needs no ArviZ, which cannot be imported everywhere.
    """
    theta, half = np.log(affinity), affinity.shape[1] // 2
    halves = np.concatenate([theta[:, :half], theta[:, -half:]])
    bulk, tails = map(_normal_scores, (halves, np.abs(halves - np.median(halves, axis=(0, 1)))))
    count = len(halves) * half
    with np.errstate(all="ignore"):  # a stuck chain gives NaN, which fails the checks below
        rhat = np.maximum(gelman_rubin(bulk), gelman_rubin(tails))
        ess = count / np.maximum(count / effective_sample_size(bulk), 1 / np.log10(count))
    return {
        "max_rhat": float(rhat.max()),
        "min_ess": float(ess.min()),
        "divergences": int(diverging.sum()),
        "modes": [
            {"chains": chains, "mean_lp": float(lp[chains].mean())} for chains in _modes(theta)
        ],
    }


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    ranks = rankdata(draws.reshape(-1, draws.shape[2]), axis=0)
    return np.asarray(ndtri((ranks - 0.375) / (len(ranks) + 0.25)).reshape(draws.shape))


def _modes(theta: np.ndarray) -> list[list[int]]:
    means, variances = theta.mean(axis=1), theta.var(axis=1)
    gaps, scales = np.abs(means[:, None] - means), np.sqrt((variances[:, None] + variances) / 2)
    count, labels = connected_components((gaps <= _APART * scales).all(axis=2))
    return [np.flatnonzero(labels == mode).tolist() for mode in range(count)]


def diagnosis_complaint(diagnostics: dict[str, Any], chains: int) -> str | None:
    """One message with everything that is wrong, and what to do."""
    faults, remedies = [], []
    if len(modes := diagnostics["modes"]) > 1:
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
