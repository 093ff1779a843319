"""How Track format 2 parses replies. Stored Tracks depend on this behaviour, so it must not change."""
