"""Read the answer or the waypoints out of a response."""
