"""Data structures that several rules use: tables, traces, a model of the task, a planner's queue."""
