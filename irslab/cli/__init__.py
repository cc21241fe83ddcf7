"""The `irslab` command: flags in, tables and progress out."""
