"""The short-lived processes. Each job is safe to run at any time, and twice."""

from qunyou.jobs.running import JOBS, Job, last_runs, run_job

__all__ = ["JOBS", "Job", "last_runs", "run_job"]
