"""A document as HTML: a report, a notebook's output or a live page."""
