"""Control-M: XML exports and Automation API JSON, which spell the same `jobs`."""
