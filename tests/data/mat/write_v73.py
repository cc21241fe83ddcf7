"""Writes Octave's v7 files again in MATLAB's v7.3 layout. Needs `pip install hdf5storage`."""

import hdf5storage
import scipy.io

for name in ("simris", "one-antenna"):
    arrays = scipy.io.loadmat(f"{name}-v7.mat")
    kept = {key: value for key, value in arrays.items() if key[0] != "_" and key != "thin"}
    if name == "simris":
        kept |= {"note": "indoor", "setup": {"frequency_ghz": 28.0}, "mask": kept["mask"] > 0}
    hdf5storage.savemat(f"{name}-v73.mat", kept, format="7.3", store_python_metadata=False)
