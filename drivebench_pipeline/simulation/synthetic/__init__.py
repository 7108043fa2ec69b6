"""Seeded synthetic drives with known causes, written in nuScenes format or as tables of tracks."""
