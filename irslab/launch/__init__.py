"""Starts Ray, and runs training (`single.train`), searches and sweeps (`study.tune`) on it."""
