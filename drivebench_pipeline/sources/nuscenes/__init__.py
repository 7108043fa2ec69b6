"""nuScenes: JSON tables, read column-wise."""
