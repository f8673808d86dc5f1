from dashr_plugin import Plugin

plugin: Plugin[None] = Plugin(version="1.0.0")


@plugin.tool
def lamp() -> str:
    """Names the light."""
    return "Sker light"
