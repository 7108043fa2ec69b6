"""The static report: data as script files, and pages that draw it."""
