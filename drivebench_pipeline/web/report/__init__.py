"""The static report: data as script files, and pages that draw it.

To add a section:

1. Supply its data. Add a small table to `_SUMMARY_TABLES` in `summary.py`, a list that loads on demand to
   `filterable_lists` in `lists.py`, or project-wide data to `project_sections` in `sections.py`.
2. Add a script to `pages/` that calls `drivebench.page`, as `compare.js` does. Build it with `h` and
   `drivebench.parts`, which never parse text as HTML.
"""
