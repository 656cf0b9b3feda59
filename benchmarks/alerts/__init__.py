"""`watch`: how early and how truly it warns, what it costs, and whether it loses an alert."""
