"""Read SQL before it runs, and report what would weaken or trip the gate."""

from linkgate.lint.findings import Finding, Rule
from linkgate.lint.guarded import Guarded
from linkgate.lint.script import Linter

__all__ = ["Finding", "Guarded", "Linter", "Rule"]
