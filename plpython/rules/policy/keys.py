"""Every key of a policy. Validation, amendments and the reference page all read this table."""

from dataclasses import dataclass, replace
from enum import Enum

from . import records
from . import values as kinds
from .values import Kind, choice, duration, number, ten_thousandths, whole

LEVELS = ("unknown", "low", "moderate", "high", "verified")
STAKES = ("serious", "moderate", "negligible")
MAX_SIGNALS = 256
# For each cardinality, the ends whose record may have only one link.
LIMITED_ENDS = {"many_to_many": (), "one_to_many": (1,), "many_to_one": (0,), "one_to_one": (0, 1)}
CLAIM_FIELDS = (
    "confidence_score",
    "confidence_tier",
    "evidence",
    "match_method",
    "last_reviewed",
    "requires_review",
    "matcher",
    "context",
)
GATE_FIELDS = (
    "claimed_score",
    "claimed_tier",
    "evidence_level",
    "link_version",
    "link_hold",
    "link_legacy",
    "link_stamp",
)


class Loosens(Enum):
    """Which change of a key is an amendment."""

    LOWER = "lowering it"
    HIGHER = "raising it"
    ANY = "any change"
    NEVER = "never"
    ON = "turning it on"
    OFF = "turning it off"
    REMOVAL = "removing or replacing a name"
    WIDER = "admitting another role"
    CLASS = "a move to a class that is looser in any key, or has another window"
    UNSOURCED = "a higher level, where none counts as that of `[evidence]`"
    CARDINALITY = "lifting the limit from an end"
    RIVALS = "any change while `cardinality` limits an end"
    ON_BLOCK = '"reject" to "skip"; the reverse where `audit` is "transactional"'


@dataclass(frozen=True)
class Key:
    name: str
    default: object  # None where there is none
    kind: Kind
    meaning: str
    loosens: Loosens | tuple[str, ...]  # a tuple lists the choices from strictest to loosest
    risk: str  # what an amendment of it may do
    required: bool = False


def _ranked(name: str, default: str, choices: tuple[str, ...], meaning: str, risk: str) -> Key:
    return Key(name, default, choice(*choices), meaning, choices, risk)


_COUNT = whole(1, 1_000_000)
_SHARE = number("from 0 to 1", lambda share: 0 <= share <= 1)
_SLOWER_FALL = "an overconfident matcher may keep its factor for longer"
_FASTER_RISE = "factors may rise faster"
_OTHER_FACTORS = "the same outcomes may give higher factors"
_OLDER_EVIDENCE = "older evidence keeps its level"
_RIVALS_TOGETHER = "links that were rivals may be published together"
_MORE_INDEPENDENT = "signals that counted once may count twice"

# fmt: off
GATE = (
    Key("probable_from", 50, whole(0, 100),
        "The lowest calibrated score that is stored.",
        Loosens.LOWER, "links with lower scores are stored"),
    Key("verified_from", 80, whole(0, 100),
        "The lowest calibrated score that can be VERIFIED. At least `probable_from`.",
        Loosens.LOWER, "lower scores become VERIFIED"),
    Key("min_independent_signals", 2, whole(2, MAX_SIGNALS),
        "How many independent corroborating signals VERIFIED needs.",
        Loosens.LOWER, "fewer signals earn VERIFIED"),
    Key("score_drop", 20, whole(1, 100),
        "A fall of this many points holds a stored link for review.",
        Loosens.HIGHER, "larger falls pass without review"),
    Key("max_claim_age", "24h", duration(1),
        "How old `last_reviewed` may be.",
        Loosens.HIGHER, "older claims pass"),
    Key("max_clock_skew", "5m", duration(0),
        "How far ahead `last_reviewed` and `observed_at` may be.",
        Loosens.HIGHER, "claims dated further ahead pass"),
    _ranked("audit", "auto", ("durable", "auto", "transactional"),
        "Whether an audit row outlives the writer's rollback: always, where it can, or never.",
        "a rollback may erase the record of a block"),
)

TABLE = (
    Key("key", None, kinds.KEY_COLUMNS,
        "The columns that identify a link. None may hold a field of the claim.",
        Loosens.ANY, "links are parted from their history", required=True),
    Key("on_block", "skip", choice("skip", "reject"),
        "Whether a blocked row is dropped with a warning or fails its statement.",
        Loosens.ON_BLOCK, "a block may go unnoticed by the writer or missing from the audit"),
    _ranked("on_delete", "forbid", ("forbid", "record"),
        "Whether DELETE is an error, or is allowed and logged.",
        "writers can delete links"),
    Key("cardinality", "many_to_many", choice(*LIMITED_ENDS),
        'How many links a record may have. Under "many_to_one", each record of the first end has '
        "one.",
        Loosens.CARDINALITY, _RIVALS_TOGETHER),
    Key("ends", None, kinds.ENDS,
        "The key's columns that name each record. A key of two columns needs none.",
        Loosens.RIVALS, _RIVALS_TOGETHER),
    Key("dataset", None, kinds.DATASET,
        "Where a record's dataset is: before the first colon of its id, or in a column. A record "
        "may then have its links into each other dataset.",
        Loosens.RIVALS, _RIVALS_TOGETHER),
    Key("symmetric", False, kinds.FLAG,
        "Whether both ends are ids of one kind, so that a reversed pair is the same link.",
        Loosens.OFF, "a reversed pair gets round a link's history"),
    _ranked("keep", "latest", ("best", "latest"),
        "Which matcher's claim the row holds, where several claim a link.",
        "a weaker matcher may overwrite a stronger one's claim"),
    Key("records", None, records.ONE_FOR_EACH_END,
        "The `[records.NAME]` of each end, where neither its dataset nor its id's prefix names it.",
        Loosens.NEVER, ""),
    Key("columns", {}, kinds.MAPPING,
        "The column of each field, where its name is not the field's own.",
        Loosens.ANY, "a column that readers rely on is no longer guarded"),
)

COLUMNS = tuple(
    Key(field, field, kinds.IDENTIFIER, "The column that holds this field.",
        TABLE[-1].loosens, TABLE[-1].risk)
    for field in CLAIM_FIELDS + GATE_FIELDS
)

CALIBRATION = (
    Key("locus", "matcher", choice("global", "matcher", "context"),
        "Who shares a factor: everyone, each matcher, or each matcher in each context.",
        Loosens.ANY, "a matcher may leave its history behind"),
    Key("estimator", "frequentist", choice("frequentist", "bayesian", "trimmed"),
        "How a window of outcomes becomes an observed accuracy.",
        Loosens.ANY, _OTHER_FACTORS),
    _ranked("application", "multiply", ("monotonic", "multiply", "clip"),
        "How a factor turns a claimed score into the stored one.",
        "the same factors give higher scores"),
    Key("bands", [0, 25, 50, 60, 70, 80, 90, 95, 100], kinds.BANDS,
        "The lower edge of each band of claimed scores. Each band has its own factor.",
        Loosens.ANY, _OTHER_FACTORS),
    Key("margin", 0.03, _SHARE,
        "How far expected accuracy may exceed observed before a factor tightens.",
        Loosens.HIGHER, _SLOWER_FALL),
    Key("sigmas", 3, number("from 0 to 100", lambda sigmas: 0 <= sigmas <= 100),
        "How many standard errors that gap must also exceed. At 0 the margin decides alone.",
        Loosens.HIGHER, _SLOWER_FALL),
    Key("min_samples", 10, _COUNT,
        "The outcomes that a band needs before its first cycle. At most the smallest `window`.",
        Loosens.ANY, "factors may fall later, or rise on fewer outcomes"),
    Key("min_new", 5, _COUNT,
        "The new outcomes that a band needs for another cycle. At most the smallest `window`.",
        Loosens.ANY, "factors may fall later, or rise more often"),
    Key("min_asymmetry", 4, number("over 1 and at most 1000000", lambda n: 1 < n <= 1_000_000),
        "In each class, `tighten_rate` is at least this many times `relax_rate`.",
        Loosens.LOWER, "trust may be regained more nearly as fast as it is lost"),
    Key("prior", [1, 1], kinds.PRIOR,
        "The successes and failures of the Beta prior, for the bayesian estimator.",
        Loosens.ANY, _OTHER_FACTORS),
    Key("trim", 0.05, number("from 0 to under 0.5", lambda share: 0 <= 2 * share < 1),
        "The share of outcomes that the trimmed estimator drops at each end.",
        Loosens.ANY, _OTHER_FACTORS),
    Key("default_class", "standard", kinds.NAME,
        "The class of a matcher that names none, or is not declared.",
        Loosens.CLASS, "matchers may be held to a looser class"),
)

CLASS = (
    Key("window", 200, _COUNT,
        "How many of a band's latest outcomes a cycle reads.",
        Loosens.ANY, "failures may be forgotten sooner, or diluted for longer"),
    Key("tighten_rate", 0.8, number("over 0 and at most 1", lambda rate: 0 < rate <= 1),
        "The share of the way down to its target that a factor moves in a cycle.",
        Loosens.LOWER, _SLOWER_FALL),
    Key("relax_rate", 0.05, _SHARE,
        "The share of the way up to its target that a factor moves in a cycle.",
        Loosens.HIGHER, _FASTER_RISE),
    Key("max_relax_per_day", 0.05, ten_thousandths(0),
        "The most that a factor rises in any 24 hours.",
        Loosens.HIGHER, _FASTER_RISE),
    Key("flood_windows", 10, _COUNT,
        "More windows of outcomes than this in an hour stop a band's rise for 24 hours.",
        Loosens.HIGHER, "a larger flood of outcomes goes unflagged"),
    Key("ceiling", 1.0, ten_thousandths(1),
        "The highest factor, whatever the history.",
        Loosens.HIGHER, "factors may rise higher"),
    _ranked("stakes", "moderate", STAKES,
        "What a wrong link costs, which sets how strong its evidence must be.",
        "weaker evidence passes"),
)

_CLASS_DEFAULTS: dict[str, dict[str, object]] = {
    "high": {"window": 50, "tighten_rate": 1.0, "relax_rate": 0.02, "max_relax_per_day": 0.01,
             "flood_windows": 2, "ceiling": 0.95},
    "standard": {},
    "low": {"window": 1000, "tighten_rate": 0.4, "relax_rate": 0.1, "max_relax_per_day": 0.1,
            "flood_windows": 50, "stakes": "negligible"},
}
BUILT_IN_CLASSES = tuple(_CLASS_DEFAULTS)

OUTCOMES = tuple(
    Key(outcome, words, kinds.NAMES, f"Words for an outcome that {worth}.",
        Loosens.ANY, "outcomes may count for more than they did")
    for outcome, words, worth in (
        ("success", ["success", "confirmed", "true", "yes"], "counts as 1"),
        ("partial", ["partial"], "counts as 0.5"),
        ("failure", ["failure", "rejected", "false", "no"], "counts as 0"),
        ("indeterminate", ["indeterminate", "unsure"], "is recorded and not counted"),
    )
)

EVIDENCE = (
    Key("fresh", "1h", duration(0),
        "The age up to which an observation is fresh. At most `recent`.",
        Loosens.HIGHER, _OLDER_EVIDENCE),
    Key("recent", "24h", duration(0),
        "The age up to which an observation is recent. At most `stale`.",
        Loosens.HIGHER, _OLDER_EVIDENCE),
    Key("stale", "90d", duration(0),
        "The age beyond which an observation no longer corroborates.",
        Loosens.HIGHER, _OLDER_EVIDENCE),
    _ranked("unsourced", "moderate", LEVELS[:-1],
        'The level of a signal with no `source`. At "low", only sourced signals corroborate.',
        "signals with no source count for more"),
    Key("distinct_origins", False, kinds.FLAG,
        "Whether signals that share an `origin` count once.",
        Loosens.OFF, _MORE_INDEPENDENT),
)

MATCHER = (
    Key("class", None, kinds.NAME,
        "Its consequence class, if not `default_class`.",
        Loosens.CLASS, "the matcher may be held to a looser class"),
    Key("parents", [], kinds.NAMES,
        "Declared matchers that it descends from. It starts no higher than their factors.",
        Loosens.REMOVAL, "the matcher may start above its parent's factors"),
    Key("roles", [], kinds.ROLES,
        "The database roles that may claim under its name. Empty admits any role.",
        Loosens.WIDER, "more roles can claim on this matcher's record"),
    Key("contexts", [], kinds.NAMES,
        'Contexts with their own history where `locus` is "context". All others share one.',
        Loosens.ANY, "a context may start at its ceiling, or leave its history behind"),
    Key("unsourced", None, choice(*LEVELS[:-1]),
        "The level of its signals with no `source`, if not that of `[evidence]`.",
        Loosens.UNSOURCED, "the matcher's signals with no source count for more"),
)

SIGNAL = (
    Key("group", None, kinds.NAME,
        "Signals of one group are not independent of each other.",
        Loosens.REMOVAL, _MORE_INDEPENDENT),
    Key("durable", False, kinds.FLAG,
        "The fact does not change, so it ages no further than `recent`.",
        Loosens.ON, "old or recalled values of the signal count for more"),
    Key("volatile", False, kinds.FLAG,
        "The fact changes often, so a model's memory of it is low. Not with `durable`.",
        Loosens.OFF, "a model's memory of the signal counts for more"),
)

ORIGIN = (
    _ranked("trust", "verified", LEVELS,
        "The highest level of a signal from this origin.",
        "signals from the origin count for more"),
)

SITE = (
    Key("public_key", None, kinds.PUBLIC_KEY,
        "The key that signs the site's bundles of outcomes. No two sites share one.",
        Loosens.ANY, "another key's outcomes move the factors", required=True),
)

RECORDS = (
    Key("table", None, records.RELATION,
        "Where the records are. Each reviewer reads it with their own rights.",
        Loosens.NEVER, "", required=True),
    Key("id", None, records.ID,
        "What holds a record's id, with or without the prefix `NAME:`.",
        Loosens.NEVER, "", required=True),
    Key("fields", None, kinds.KEY_COLUMNS,
        "The columns to show. The first is the record's title.",
        Loosens.NEVER, "", required=True),
    Key("labels", None, records.LABELS,
        "What to call each field, if not by its column. Fields of one label are compared.",
        Loosens.NEVER, ""),
    Key("url", None, records.URL,
        "A record's own page. `{id}` stands for its id, and `{COLUMN}` for any other column.",
        Loosens.NEVER, ""),
)
# fmt: on


@dataclass(frozen=True)
class Section:
    path: tuple[str, ...]
    keys: tuple[Key, ...]
    named: bool = False  # it holds one table of these keys for each name
    adding: str | None = None  # the risk of a new entry, where that is an amendment
    removing: str | None = None
    optional: bool = False  # a stored policy leaves it out while it is empty


SECTIONS = (
    Section(("gate",), GATE),
    Section(("tables",), TABLE, named=True, removing="the table is no longer guarded"),
    Section(("calibration",), CALIBRATION),
    Section(("classes",), CLASS, named=True),
    Section(("outcomes",), OUTCOMES),
    Section(("evidence",), EVIDENCE),
    Section(
        ("matchers",),
        MATCHER,
        named=True,
        adding="the matcher may start at its ceiling rather than at the lowest factor",
        removing="the name sheds its own history, class and roles",
    ),
    Section(("signals",), SIGNAL, named=True),
    Section(("origins",), ORIGIN, named=True),
    Section(
        ("federation", "sites"),
        SITE,
        named=True,
        adding="the site's outcomes may raise factors",
        removing="failures seen at the site no longer lower factors",
    ),
    Section(("records",), RECORDS, named=True, optional=True),
)


def class_keys(name: str) -> tuple[Key, ...]:
    """The keys of a class with its own defaults, which for a custom class are standard's."""
    defaults = _CLASS_DEFAULTS.get(name, {})
    return tuple(replace(key, default=defaults.get(key.name, key.default)) for key in CLASS)
