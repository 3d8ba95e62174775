"""Converts directories, sites and pages to articles.

Workers import only `task`, which runs the other modules in a child process.
"""
