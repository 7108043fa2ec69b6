"""Policies rolled out in closed loop, and recorded in Bench2Drive's formats."""
