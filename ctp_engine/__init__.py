"""CTP: learn how a disease progresses from a table of visits, and ask what a treatment would change.

The public names are listed in `__init__.pyi`. Each is imported on first use, so `ctp --help` does not wait for PyTorch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
