"""The correlation of scattered waves between the elements of a surface.

Under isotropic scattering, elements a distance d apart have the correlation
`sinc(2 d / wavelength)` (Bjornson and Sanguinetti, "Rayleigh Fading Modeling and Channel Hardening
for Reconfigurable Intelligent Surfaces", 2021). Different surfaces are independent.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Complex
from torch import Tensor

from irslab.config.scenario import IRS, Scenario
from irslab.physics.panel import build_grid, list_grid_shapes

MAX_DENSE_ELEMENTS = 1024  # of one surface; the dense square root takes cubic time
CHEBYSHEV_DEGREE = 48


def apply_spatial_correlation(white: Mapping[str, Tensor], scenario: Scenario) -> dict[str, Tensor]:
    """Return unit complex Gaussians, by channel array, that are correlated between elements.

    Args:
        white: Independent unit complex Gaussians, whose last axes are those of one draw of the
            array. Entries that differ on any other axis, such as the block, stay independent.
    """
    correlated = dict(white)
    for name in filter(scenario.is_spatially_correlated, white):
        array = scenario.arrays[name]
        axis = array.axes.index(array.get_axis(IRS)) - len(scenario.shapes[name])
        elements_last = _correlate_elements(white[name].movedim(axis, -1), scenario)
        correlated[name] = elements_last.movedim(-1, axis)
    return correlated


def _correlate_elements(
    white: Complex[Tensor, "... N"], scenario: Scenario
) -> Complex[Tensor, "... N"]:
    parts = white.split(scenario.elements_per_surface, -1)
    correlated = []
    for part, shape in zip(parts, list_grid_shapes(scenario), strict=True):
        if min(shape) == 1:  # sinc is zero at every multiple of half a wavelength
            correlated.append(part)
        elif part.shape[-1] <= MAX_DENSE_ELEMENTS:
            correlated.append(part @ _build_dense_root(shape).to(part.device))
        else:
            correlated.append(apply_polynomial_root(part.unflatten(-1, shape)).flatten(-2))
    return torch.cat(correlated, -1)


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _build_dense_root(shape: tuple[int, int]) -> Complex[Tensor, "N N"]:
    grid = build_grid((shape,), False).double()
    correlation = torch.hypot(*(grid[:, :, None] - grid[:, None])).sinc()
    eigenvalues, eigenvectors = torch.linalg.eigh(correlation)
    return (eigenvectors * eigenvalues.clamp_min(0).sqrt() @ eigenvectors.T).to(torch.complex64)


def apply_polynomial_root(white: Complex[Tensor, "... R C"]) -> Complex[Tensor, "... R C"]:
    """Apply a Chebyshev approximation of the square root to a grid of R rows and C columns.

    The correlation matrix is a convolution, so each term takes two FFTs and no N x N matrix.
    """
    rows, columns = white.shape[-2:]
    size = 2 * rows, 2 * columns
    row_lag, column_lag = (torch.fft.fftfreq(n, 1 / n, device=white.device) for n in size)
    spectrum = torch.fft.fft2(torch.hypot(row_lag[:, None], column_lag).sinc()).real
    bound = spectrum.max().item()  # on the eigenvalues of the correlation matrix

    def apply_scaled_matrix(grid: Tensor) -> Tensor:
        product = torch.fft.ifft2(torch.fft.fft2(grid, size) * spectrum)[..., :rows, :columns]
        return 2 / bound * product - grid

    series = np.polynomial.Chebyshev.interpolate(np.sqrt, CHEBYSHEV_DEGREE, (0, bound))
    previous, current = white, apply_scaled_matrix(white)
    total = float(series.coef[0]) * previous
    for coefficient in series.coef[1:].tolist():
        total = total + coefficient * current
        previous, current = current, 2 * apply_scaled_matrix(current) - previous
    return total
