"""Embeddings that follow the shape of the data."""

from covey.manifold._spectral_embedding import SpectralEmbedding, spectral_embedding

__all__ = ["SpectralEmbedding", "spectral_embedding"]
