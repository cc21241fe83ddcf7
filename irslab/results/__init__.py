"""Everything that irslab stores, and the only code that writes it."""
