"""dbt: a manifest for the graph, and any number of run results for the times."""
