"""DASHR's side of a kernel. The launcher embeds this package and starts `template.main`."""
