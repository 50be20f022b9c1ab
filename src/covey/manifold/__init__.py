"""Embeddings that follow the shape of the data."""

from covey.manifold._classical_mds import ClassicalMDS
from covey.manifold._isomap import Isomap
from covey.manifold._lle import LocallyLinearEmbedding, locally_linear_embedding
from covey.manifold._spectral_embedding import SpectralEmbedding, spectral_embedding
from covey.manifold._trustworthiness import trustworthiness
from covey.manifold._tsne import TSNE

__all__ = [
    "TSNE",
    "ClassicalMDS",
    "Isomap",
    "LocallyLinearEmbedding",
    "SpectralEmbedding",
    "locally_linear_embedding",
    "spectral_embedding",
    "trustworthiness",
]
