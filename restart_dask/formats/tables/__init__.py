"""The one reader of tables: samples, history and lists of jobs, as people really save them."""
