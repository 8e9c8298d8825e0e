"""Checks learners' files, for the `check` command. This runs the files' code, without a sandbox.

| where | job |
| --- | --- |
| files | loads one file, and checks it alone |
| assignment | reads a teacher's file, and finds the right numbers for each of its functions |
| submission | runs a learner's functions, in a process of their own |
| processes, watchdog | start that process, and stop it if it takes too much time or memory |
| marking | reaches the verdict in the grader's process, from the numbers that come back |
| feedback | what a learner is told |
| outputs | the spreadsheet, the pages and Gradescope's results |
"""
