"""CoLT-Drive: reading its splits, asking for a decision, and scoring and summing up decisions."""
