"""Audits of route suites: campaigns of clean and faulty runs, and their recordings."""
