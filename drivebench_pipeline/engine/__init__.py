"""The one mechanism that gives every stage its fingerprints, storage and problems."""
