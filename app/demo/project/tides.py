"""Tide tables."""


def tidal_range(heights: list[float]) -> float:
    """The difference between the highest and the lowest water."""
    return max(heights) - heights[0]
