"""OpenScene, which NAVSIM uses: nuPlan logs at 2 Hz."""
