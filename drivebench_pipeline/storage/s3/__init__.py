"""The lake in an S3 bucket, or in a compatible store that honours conditional writes."""
