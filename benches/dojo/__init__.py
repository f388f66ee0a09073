"""Replays AgentDojo through subgrant, with a scripted model that obeys every injection.

The suites, tasks, tools and injected texts are AgentDojo's, by Debenedetti and others
(github.com/ethz-spylab/agentdojo, MIT). docs/benchmarks.md gives the method and the figures.
"""
