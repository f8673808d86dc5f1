"""Installs and runs a plugin. Its author needs nothing here."""
