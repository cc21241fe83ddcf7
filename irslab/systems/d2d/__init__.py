"""The D2D system: its parts joined, and what `irslab check` says of a cell."""
