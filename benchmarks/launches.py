"""Count the kernels that one pivot of the JAX simplex launches, in the compiled program.

    python benchmarks/launches.py [h100]

By default it compiles for the device that JAX finds. With ``h100`` it compiles for that GPU from a
description, and so needs none: only the ``cuda`` extra, and ``JAX_PLATFORMS=cpu``. Nothing is run.
"""

import re
import sys

import jax
import numpy as np
from jax.experimental import topologies

from bayesda._transport import jax_simplex

PAIRS, BINS = 65_536, 50
H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100"
gpu_device_info {
  cuda_compute_capability { major: 9 minor: 0 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: 84929347584  memory_bandwidth: 3352320000000
}
"""
COMPUTATION = re.compile(r"^%(\S+) \(.*?\{\n(.*?)^\}", re.S | re.M)
LOOP = re.compile(r" while\(.*?condition=%([\w.-]+), body=%([\w.-]+)")
KERNEL = re.compile(r" (?:fusion|fusion-start|copy|custom-call)\(")


def main() -> None:
    """Print the count for each stage of the batch, and the memory that a pair takes."""
    device = jax.devices()[0]
    if sys.argv[1:] == ["h100"]:
        described = topologies.get_topology_desc("", "cuda", target_config=H100, topology="1x1x1")
        device = described.devices[0]
    there = jax.NamedSharding(jax.sharding.Mesh([device], ("device",)), jax.P())
    rows, cost = (
        jax.ShapeDtypeStruct((k, BINS), np.float32, sharding=there) for k in (PAIRS, BINS)
    )
    solve = jax.vmap(lambda *x: jax_simplex.solve_difference(*x).value, (0, 0, None))
    compiled = jax.jit(solve).lower(rows, rows, cost).compile()
    program = compiled.as_text()
    bodies = dict(COMPUTATION.findall(program))
    loops = [bodies[condition] + bodies[body] for condition, body in LOOP.findall(program)]
    # Of the innermost loops, only those that pivot hold both the tableau and the costs.
    pivoting = [x for x in loops if " while(" not in x and "s8[" in x and "f32[" in x]
    counts = [len(KERNEL.findall(x)) / getattr(jax_simplex, "_PIVOTS_IN_TURN", 1) for x in pivoting]
    print(f"{device.device_kind}, JAX {jax.__version__}: {PAIRS:,} pairs of {BINS} bins")
    print(f"Kernels in a pivot, by stage: {counts}. Their mean is {np.mean(counts):.1f}")
    print(f"Bytes for each pair: {compiled.memory_analysis().temp_size_in_bytes // PAIRS:,}")


if __name__ == "__main__":
    main()
