"""NUTS on whole rows of real tables, and the Laplace approximation beside it."""

import numpy as np
from common import heading, load, peak_gib, row, timed

import bayesda


def main() -> None:
    """Print one row a table. Times include compilation."""
    heading(
        "table",
        "NUTS",
        "largest R-hat",
        "least bulk ESS",
        "divergences",
        "peak memory",
        "Laplace",
        "shift of its means, in SDs: median, worst",
        "its SDs ÷ NUTS's: median, range",
    )
    for name in ("caltech-20", "reuters-20"):
        x = load(name)[0]
        seconds, nuts = timed(bayesda.fit, x, "nuts", sharpen=False, progress=False)
        quick, laplace = timed(bayesda.fit, x, "laplace", sharpen=False)
        exact, rough = (
            np.log(fit.posterior["posterior"]["pair_affinity"].values) for fit in (nuts, laplace)
        )
        spread = exact.std(axis=(0, 1))
        shift = np.abs(rough.mean(axis=(0, 1)) - exact.mean(axis=(0, 1))) / spread
        ratio = rough.std(axis=(0, 1)) / spread
        found = nuts.diagnostics
        row(
            name,
            f"{seconds:.0f} s",
            f"{found['max_rhat']:.3f}",
            f"{found['min_ess']:.0f}",
            found["divergences"],
            f"{peak_gib():.2f} GiB",
            f"{quick:.1f} s",
            f"{np.median(shift):.2f}, {shift.max():.2f}",
            f"{np.median(ratio):.2f}, {ratio.min():.2f} to {ratio.max():.2f}",
        )


if __name__ == "__main__":
    main()
