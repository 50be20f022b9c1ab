"""Distances: nearest-centre search and the tile engine."""
