"""One script per page of the report. Every script here is bundled."""
