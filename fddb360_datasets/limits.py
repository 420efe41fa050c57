"""The largest inputs that we accept. Each is well above real use; see docs/limits.md."""

ARCHIVE_BYTES = 16 * 2**30  # unpacked; FDDB's own archive holds 0.6 GB
ARCHIVE_MEMBERS = 1_000_000  # FDDB's own archive has about 28,000
FILE_BYTES = 64 * 2**20  # one fold list or cascade model
PHOTO_BYTES = 2**30
PHOTO_PIXELS = 300_000_000  # phones give up to 200 million
IMAGE_SIDE = 4096  # pixels; a larger photo is reduced on reading. FDDB's have at most 450
LINE_LENGTH = 10_000  # characters, in FDDB text, CSV and YOLO files
DETECTIONS = 20_000_000  # in all; 300 an image on FDDB-360 make five million
DETECTIONS_PER_IMAGE = 100_000
WHOLE_RESULTS = 2**29  # characters in a COCO file whose annotations are detections
FACES_PER_PHOTO = 4_000  # FDDB's most crowded photo has 27
VIEWS = 1_000  # passes over a source in one conversion
PHOTOS = 20_000_000  # in a source; Objects365 has 2 million and Open Images 9
OBJECTS = 200_000_000  # in a source; Objects365 has 30 million
OBJECTS_PER_PHOTO = 100_000
CLASSES = 100_000
LABEL_BYTES = 64 * 2**30  # one file that lists many photos
JSON_ENTRY = 2**24  # characters in one image, annotation or detection
CONVERTED_VIEWS = 100_000_000  # photos × views in one conversion; Objects365 has two million photos
WINDOW_PIXELS = 200_000_000  # in a frame's windows, at 9 bytes each; 3 million is usual
FRAME_SIDE = 16_384  # pixels of a camera's frame; 8K video has 7,680
CALIBRATION_BYTES = 4 * 2**20  # OpenCV's sample writes about 100 KB, with all its corners
