"""Sign-perturbed sums: exact confidence regions when the noise is only known to be symmetric."""

from .kernel_models import KernelRegion, gaussian_kernel, kernel_region
from .regions import Ellipsoid, Region, region

__all__ = ["Ellipsoid", "KernelRegion", "Region", "gaussian_kernel", "kernel_region", "region"]
