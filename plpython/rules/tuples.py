"""make(Kind, values) builds a NamedTuple several times faster than its own constructor does."""

make = tuple.__new__
