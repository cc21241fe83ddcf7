"""One-to-one reuse, as in the D2D paper: each block has one CU and at most one pair.

A CU and the pair on its block form a *match*. For given phases the optimal blocks and powers are
computed exactly, so only the phases need a search.
"""
