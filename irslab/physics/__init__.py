"""The physical model and the simulator, as pure, batched, differentiable torch functions.

Axes in shape annotations: S draws, F resource blocks with their own fading, N surface elements,
L links, T transmit and R receive antennas. For D2D: K cellular users (CUs), M pairs, A station
antennas and B resource blocks. For MISO: K users and M station antennas.
"""

from irslab.memory import keep_freed_memory

keep_freed_memory()
