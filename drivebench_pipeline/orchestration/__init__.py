"""Dagster assets, partitions, checks and automation. Nothing else imports Dagster."""
