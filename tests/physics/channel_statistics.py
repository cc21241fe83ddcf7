"""Statistics of D2D channels, with one value per draw. As a script, it summarises a channel file:

python tests/physics/channel_statistics.py FILE.npz > tests/data/NAME.statistics.json
"""

import json
import sys

import numpy as np


def compute_statistics(channels):
    """Return each statistic by draw. The keys are those of tests/data/*.statistics.json."""
    statistics, correlations = {}, {}
    for name, channel in channels.items():
        channel = channel.astype(complex)
        gain = abs(channel) ** 2
        if "irs" in name:
            # Neighbouring elements share the line of sight but not the scattered part.
            correlations[name] = (channel[..., 1:] * channel[..., :-1].conj()).sum(-1) / gain.sum(
                -1
            )
            statistics[f"{name} sight share"] = abs(correlations[name])
            statistics[f"{name} sight step"] = correlations[name].real
            statistics[f"{name} first phase"] = np.cos(np.angle(channel[..., 0]))
            statistics[f"{name} fading depth"] = gain.std(-1) / gain.mean(-1)
            gain = gain.mean(-1)
        level_db = 10 * np.log10(gain).reshape(len(gain), -1)
        statistics[f"{name} mean dB"] = level_db
        if name != "bs_irs":
            statistics[f"{name} spread dB"] = level_db.std(-1)
    statistics["pairs' shared direction"] = (
        correlations["tx_irs"] * correlations["irs_rx"].conj()
    ).real
    return {name: values.reshape(len(values), -1).mean(-1) for name, values in statistics.items()}


def summarize_channels(channels):
    """Return the mean of each statistic over the draws, and its standard error."""
    return {
        name: [values.mean(), values.std(ddof=1) / len(values) ** 0.5]
        for name, values in compute_statistics(channels).items()
    }


if __name__ == "__main__":
    rows = summarize_channels(np.load(sys.argv[1])).items()
    lines = (f"  {json.dumps(name)}: [{mean:.5g}, {error:.3g}]" for name, (mean, error) in rows)
    print("{\n" + ",\n".join(lines) + "\n}")
