"""AutoSys: job definitions in JIL, calendars from `autocal_asc`, and `autorep` reports."""
