"""CausalDriveBench: reading its releases, its published scorer, and its run folders."""
