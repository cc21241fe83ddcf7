"""Converts what formats 1 and 2 stored to format 3, in memory. No other package knows them.

A migration imports nothing that a file names, and takes no value from the current defaults. Only
`checkpoint` needs torch.
"""
