"""Foreign Tracks: those that a writer other than vfr produced."""
