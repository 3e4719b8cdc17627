"""Puts an analysis into words: how sure to sound, what looks like a trap, and what to add."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..names import quote
from ..policy.keys import LEVELS
from ..policy.values import MAX_NAME_LENGTH, duration_text
from .analysis import Analysis
from .independence import FROM_A_MODEL, members, ties_of
from .levels import (
    ACTIONS,
    AGEING,
    BY_AGE,
    HIGH,
    LOW,
    MODERATE,
    STALE,
    UNKNOWN,
    VERIFIED,
    flaw_of_inference,
    levels_by_name,
    traits_of,
)

_NAMES_IN_A_SENTENCE = 4
_NOT_KNOWN = "It is not known whether these records match"
_PERCENT_MARKS = ("%", "\uff05", "percent")
_SOURCE_PHRASES = {
    "direct_observation": "an earlier direct observation",
    "session_context": "the context of the session",
    "persistent_memory": "stored memory",
    "model_knowledge": "a model's own knowledge",
    "inference": "an inference",
    None: "signals that give no source",
}
_SHARED = {
    "name": "it has the same name as {}",
    "group": "it is in the same group as {}",
    "model": "it and {} are both model knowledge or inference",
    "origin": "it has the same origin as {}",
}


def report(analysis: Analysis, stakes: str, claimed_score: int | None) -> dict[str, Any]:
    writer = _Writer(analysis)
    return {
        "wording": writer.wording(),
        "corroborated": analysis.selection.enough,
        "traps": [{"trap": trap, "message": text} for trap, text in writer.traps(claimed_score)],
        "signals": [writer.signal(at) for at in range(len(analysis.signals))],
        "to_earn": list(writer.to_earn(stakes)),
    }


def report_on_invalid(errors: Sequence[str]) -> dict[str, Any]:
    return {
        "wording": f"{_NOT_KNOWN}: the evidence could not be read.",
        "corroborated": False,
        "traps": [],
        "signals": [],
        "to_earn": ["Correct the fields listed in errors."],
        "errors": list(errors),
    }


def _joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


class _Writer:
    """Signals are passed about by position."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._policy = analysis.policy
        self._signals, self._grades = analysis.signals, analysis.grades
        self._balance = analysis.balance()
        self._levels_by_name = levels_by_name(self._signals, self._grades)
        self._weights = weights = analysis.weights
        heaviest_first = sorted(range(len(weights)), key=lambda at: -abs(weights[at]))
        self._for = [at for at in heaviest_first if weights[at] > 0]
        self._against = [at for at in heaviest_first if weights[at] < 0]

    def _name(self, at: int) -> str:
        """A name such as "95% alike" would read as the gate's own figure, so it is not shown."""
        signal = self._signals[at]
        hidden = any(mark in signal.name for mark in _PERCENT_MARKS)
        return f"evidence[{at}]" if hidden else quote(signal.label)

    def _names(self, positions: list[int]) -> str:
        names = list(dict.fromkeys(map(self._name, positions)))
        more = len(names) - _NAMES_IN_A_SENTENCE
        return _joined(names[:_NAMES_IN_A_SENTENCE] + [f"{more} more"] * (more > 0))

    def _below(self, level: int) -> list[int]:
        return [at for at in self._for if self._grades[at].level < level]

    def wording(self) -> str:
        level = self._balance.level
        basis = [at for at in self._for if self._grades[at].level >= level]
        if level == VERIFIED:
            return f"These records match, as just observed in {self._names(basis)}."
        if level == HIGH:
            return f"These records match on {self._names(basis)}."
        if level == MODERATE:
            sources = list(dict.fromkeys(_SOURCE_PHRASES[self._signals[at].source] for at in basis))
            return f"According to {_joined(sources)}, these records match on {self._names(basis)}."
        if level == LOW and self._balance.uncontested > LOW:
            return (
                "These records may not match: much of the evidence is against it. "
                f"Check {self._names(self._against)} before relying on the link."
            )
        if level == LOW:
            return (
                "These records may match, but most of the evidence is weak. Check "
                f"{self._names(self._below(MODERATE))} at the source before relying on the link."
            )
        if not self._for:
            return f"{_NOT_KNOWN}: no signal speaks for it."
        if self._balance.cap == UNKNOWN:
            return f"{_NOT_KNOWN}: the evidence against weighs at least as much as that for it."
        return f"{_NOT_KNOWN}: most of the evidence cannot be relied on."

    def signal(self, at: int) -> dict[str, Any]:
        counted = bool(self._analysis.selection.chosen >> at & 1)
        return {
            "name": self._signals[at].label[:MAX_NAME_LENGTH],
            "level": LEVELS[self._grades[at].level],
            "counted": counted,
            "why_not": None if counted else self._why_not(at),
        }

    def _why_not(self, at: int) -> str:
        signal, level = self._signals[at], self._grades[at].level
        if self._weights[at] <= 0:
            return "it speaks against the link" if self._weights[at] else "its weight is 0"
        if level < MODERATE:
            return f"its level is {LEVELS[level]}: {self._weakness(at)}"
        rival = next(members(self._analysis.conflicts[at] & self._analysis.selection.chosen))
        shared = ties_of(signal, self._policy) & ties_of(self._signals[rival], self._policy)
        if not shared:
            return f"one of it and {self._name(rival)} derives from the other"
        return _SHARED[min(shared).partition(":")[0]].format(self._name(rival))

    def _weakness(self, at: int) -> str:
        """The first step that took a signal below moderate."""
        signal, graded = self._signals[at], self._grades[at]
        if graded.after_compaction >= MODERATE:
            return "the policy trusts its origin no further"
        if graded.of_source >= MODERATE:
            return "it was read from a summary"
        if signal.source is None:
            return "it gives no source, and the policy asks for one"
        if signal.source == "model_knowledge":
            return "it is a model's memory of something that changes often"
        if signal.source == "inference":
            return str(flaw_of_inference(signal, self._levels_by_name))
        return f"it was observed more than {duration_text(self._policy.evidence.stale)} ago"

    def _gone_stale(self, at: int) -> bool:
        signal, age = self._signals[at], self._analysis.ages.get(at)
        traits = traits_of(signal, self._policy)
        if age is None or signal.source not in BY_AGE or traits.durable:
            return False
        return age >= (AGEING if traits.volatile else STALE)

    def traps(self, claimed_score: int | None) -> Iterator[tuple[str, str]]:
        signals, grades = self._signals, self._grades
        sources = {signals[at].source for at in self._for}
        recalled = "model_knowledge" in sources and sources <= set(FROM_A_MODEL)
        # With no score to go by, the warning is for the one that the caller is about to choose.
        high_score = claimed_score is None or claimed_score >= self._policy.gate.verified_from
        found = {
            "model_knowledge_alone": (
                self._for if recalled and high_score else [],
                "A model's knowledge alone does not justify a high score. Look up {}.",
            ),
            "no_source": (
                [at for at in self._for if signals[at].source is None],
                "No source is given for {}, so a guess looks the same as a check. Add one.",
            ),
            "stale_observation": (
                list(filter(self._gone_stale, self._for)),
                "What was seen of {} may have changed since. Observe it again.",
            ),
            "summary_for_original": (
                [at for at in self._for if signals[at].compacted],
                "A summary stands in for the original of {}. Read the original.",
            ),
            "weak_origin": (
                [at for at in self._for if grades[at].level < grades[at].after_compaction],
                "The origin of {} is less trusted than the source suggests. Confirm it elsewhere.",
            ),
            "contrary_outvoted": (
                [] if self._balance.cap == UNKNOWN else self._against,
                "Evidence against the link is outweighed, not answered. Explain {}.",
            ),
        }
        for trap, (positions, message) in found.items():
            if positions:
                yield trap, message.format(self._names(positions))

    def to_earn(self, stakes: str) -> Iterator[str]:
        actions = ACTIONS[stakes].values()
        needed = next(at for at, action in enumerate(actions) if action in ("proceed", "caveat"))
        if self._balance.level < needed:
            yield from self._to_pass(f"To pass at {stakes} stakes", needed)
        if not self._analysis.selection.enough:
            yield self._to_be_verified()

    def _to_pass(self, goal: str, needed: int) -> Iterator[str]:
        if not self._for:
            yield f"{goal}, add a signal with a positive weight."
            return
        if self._balance.uncontested < needed:
            fresh = duration_text(self._policy.evidence.fresh)
            yield (
                f"{goal}, half of the positive weight must be at level {LEVELS[needed]}"
                f"{'' if needed == VERIFIED else ' or better'}. Observe "
                f"{self._names(self._below(needed))} in an original from a trusted origin, and "
                f"give source direct_observation with an observed_at within the last {fresh}."
            )
        if self._balance.cap < needed:
            share = "the" if needed == LOW else "half of the"
            yield (
                f"{goal}, the weight against the link must be less than {share} weight for it. "
                f"Resolve {self._names(self._against)}, or find more support."
            )

    def _to_be_verified(self) -> str:
        selection = self._analysis.selection
        wanted = self._policy.gate.min_independent_signals
        if selection.gave_up:
            return (
                f"To earn VERIFIED, send fewer signals that depend on each other: the search for "
                f"{wanted} independent ones stopped at its limit."
            )
        counted = list(members(selection.chosen))
        missing = wanted - len(counted)
        noun = "signal" if missing == 1 else "independent signals"
        others = f", independent of {self._names(counted)}" if counted else ""
        return (
            f"To earn VERIFIED, add {missing} {noun} "
            f"with a positive weight and a level of moderate or better{others}."
        )
