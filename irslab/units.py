"""Conversions between decibels, watts, rates and SINRs."""

LIGHT_M_PER_S = 3e8  # as 3GPP TR 38.901 rounds it


def db_to_ratio(level_db: float) -> float:
    return 10 ** (level_db / 10)


def dbm_to_w(power_dbm: float) -> float:
    return db_to_ratio(power_dbm - 30)


def rate_to_sinr(rate: float) -> float:
    """The SINR at which a link carries `rate` bit/s/Hz."""
    return 2**rate - 1
