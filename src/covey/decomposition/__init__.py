"""Principal components."""

from covey.decomposition._kernel_pca import KernelPCA
from covey.decomposition._pca import PCA

__all__ = ["PCA", "KernelPCA"]
