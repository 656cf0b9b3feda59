"""The Bokeh figures that reports, notebooks and the dashboard share.

Users' text reaches a figure only as data or as `PlainText`. Bokeh reads a plain string in a title
or a label as TeX where it holds ``$$``, and a tooltip's template as HTML.

The modules that `__init__.pyi` lists load on first use, so that a document can name its figures
without importing Bokeh.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
