"""The lake: table declarations, immutable Parquet files, their manifests, and SQL over them."""
