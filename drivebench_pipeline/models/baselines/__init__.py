"""Models that need no request: the floor that every leaderboard shows."""
