"""Reading answers, scoring them and judging their reasoning."""
