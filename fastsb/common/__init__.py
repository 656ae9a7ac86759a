"""What every layer shares: checks, arrays, threads, random streams, reports and files."""

# The names that most modules need.
from .arrays import Floats, Ints, read_only
from .errors import SolverError
from .parallel import Pool, run, spans
from .reporting import Report, Table
from .streams import Seed, Streams
from .validation import as_choice, as_count, as_floats, as_probability, as_vectors, check_size
