"""Shared blocks: several pairs on a block, either link direction, antennas and weighted rates.

No step is exact here. A `SolverState` is improved by local steps on its powers, beams, phases and
blocks.
"""
