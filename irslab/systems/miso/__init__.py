"""The MISO system: its parts joined, and what `irslab check` says of a downlink."""
