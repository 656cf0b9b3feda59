"""Live pages on Dask's own dashboard.

The process that does the work describes it as a `view.View`, which a `publisher` sends from a
thread of its own to the `site` on the scheduler. There each open `page` draws the latest. Charts
and forecasts are made only while someone is looking, and no failure here reaches the work.
"""
