"""CoLT-Drive: one picture a sample, and the pairs of actions that are acceptable there."""
