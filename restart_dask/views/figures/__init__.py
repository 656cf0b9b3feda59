"""The Bokeh figures that reports, notebooks and the dashboard share.

Users' text reaches a figure only as data or as `PlainText`. Bokeh reads a plain string in a title
or a label as TeX where it holds ``$$``, and a tooltip's template as HTML.
"""
