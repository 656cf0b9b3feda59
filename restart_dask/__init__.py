"""Get a nightly batch finished on time.

Each command of `restart-dask` is a function here. `__init__.pyi` lists the public names, which
load on first use, so that importing the package does not wait for Dask or numba.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
