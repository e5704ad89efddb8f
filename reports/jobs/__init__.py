"""One folder for each job: its function in `job.py`, its command in `command.py` and its page in `page.py`.

`cli.py` finds each job's `command` by that name, and `notebook.py` its `<job>_page`.
"""
