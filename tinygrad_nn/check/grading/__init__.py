"""Checks learners' files, for the `check` command. This runs the files' code, and is no sandbox.

| where | job |
| --- | --- |
| files | loads one file, and checks it alone |
| marking | checks a learner's file against a teacher's |
| processes, watchdog | marks many files, each in a process of its own with a time limit |
"""
