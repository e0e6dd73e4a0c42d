"""The version of CTP."""

__version__ = "0.2.0"
