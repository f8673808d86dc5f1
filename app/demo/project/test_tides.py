import unittest

from tides import tidal_range


class TidalRange(unittest.TestCase):
    def test_from_low_water(self):
        self.assertEqual(tidal_range([1, 3, 5]), 4)

    def test_from_half_tide(self):
        self.assertEqual(tidal_range([3, 5, 3, 1]), 4)
