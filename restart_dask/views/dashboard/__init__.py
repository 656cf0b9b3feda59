"""Live pages on the Dask dashboard.

The process that does the work describes it as a document, which a `publisher` renders in a thread
of its own and sends to the scheduler (see `parallel.dashboard`). Browsers poll for it. Charts and
forecasts are made only while someone is looking, and no failure here reaches the work.
"""
