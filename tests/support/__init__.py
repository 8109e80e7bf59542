"""Scripted upstreams, a scripted agent and the builders that the tests share."""
