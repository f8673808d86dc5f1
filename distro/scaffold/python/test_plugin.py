"""Run with `python3 -m unittest`."""

import unittest

from dashr_plugin import ToolError
from plugin import greet, plugin


class Greet(unittest.TestCase):
    def test_uses_the_configured_word(self) -> None:
        plugin.configure(greeting="Ahoy")
        self.assertEqual(greet("Ada"), {"message": "Ahoy, Ada!"})

    def test_refuses_an_empty_name(self) -> None:
        with self.assertRaises(ToolError):
            greet(" ")
