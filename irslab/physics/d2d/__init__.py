"""The D2D cell: its channels, decisions and rates."""
