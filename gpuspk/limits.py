"""The largest input that is taken. Each lies well above real use; docs/formats.md lists them."""

CHANNELS = 256  # of one recording, and of all the arrays of a meeting together
SAMPLE_RATES = (4_000, 384_000)  # hertz
PEOPLE = 5_000  # in a bank
POSITIONS = 256  # seats, or labels in a tracks file
SCANS = 20_000_000  # of one laser: over five days at 40 a second
COMPONENTS = 65_536  # of a mixture
NAME_LENGTH = 100  # characters of a person's name
SECONDS = 1_000_000  # any time in a meeting, a label or a transcript: over eleven days
YAML_BYTES = 256 * 2**10
YAML_DEPTH = 16
YAML_VALUES = 20_000  # with aliases expanded
TEXT_BYTES = 256 * 2**20  # of tracks, labels, a transcript or a result
IMAGE_BYTES = 50 * 2**20
IMAGE_PIXELS = 64_000_000
