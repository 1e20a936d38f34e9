"""The release. It is a module of its own so that no lower layer imports the package's root."""

__version__ = "0.1.0"
