"""Each system's parts, joined. Everything else reaches them through `physics.system.system_of`."""
