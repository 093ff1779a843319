"""Size limits, above which input is rejected."""

MAX_DOCUMENT_BYTES = 64 * 2**20
MAX_BATCH_BYTES = 1024 * 2**20
MAX_TRACK_BYTES = 256 * 2**20
MAX_TEXT_BYTES = 15 * 2**20  # of one literal; Oxigraph's parser stops at 16
MAX_JSON_BYTES = 7 * 2**20  # of an output in canonical form; escaping for Turtle can double it
MAX_JSON_VALUES = 1_000_000
MAX_JSON_DEPTH = 48  # leaves room within MAX_NESTING_DEPTH for the run around it
MAX_SUBSCHEMAS = 10_000
MAX_STATEMENTS = 6_000_000
MAX_IRI_LENGTH = 2_000
MAX_SUBCLASS_STATEMENTS = 200
MAX_CELLS = 500_000
MAX_REVIEWS = 1_000  # a first rejection is accepted even at this limit
MAX_REVISIONS = MAX_REVIEWS + 16
RESERVED_BYTES = 32 * 2**20  # of a Track, for a rejection, a release, a close and an erasure
MAX_APPROVALS = 10  # that one obligation may require; the shapes enumerate each count
MAX_WITHIN_DAYS = 3_650
MAX_TAGS = 1_000
MAX_CLOCK_SKEW_SECONDS = 300  # of a new timestamp, ahead of the local clock
MAX_NAME_LENGTH = 200  # of a variable or guard, whose name appears in many IRIs
MAX_NESTING_DEPTH = 64
MAX_YAML_ALIASED_NODES = 100_000
MAX_CONDITION_LENGTH = 10_000
MAX_DIGITS = 400  # on either side of the decimal point; enough for any double
