"""What every layer shares: checks, arrays, threads, random streams, reports and files."""

# The few names that nearly every module needs.
from .arrays import Floats, Ints, read_only
from .errors import SolverError
from .parallel import Pool, run, spans
from .reporting import Report, Table
from .streams import Seed, Streams
