"""The ways to solve a coerced problem: native, in extended precision, and on Dask."""
