"""CausalDriveBench: the released folders, or its questions as rows."""
