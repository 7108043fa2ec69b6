"""Seeded synthetic drives with known causes, written in nuScenes format."""
