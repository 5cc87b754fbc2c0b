"""What Numba kernels are made of: vector lanes, compilation, and the way in from JAX."""
