"""Folders on disk or in an object store. Importing this package needs neither torch nor Ray."""
