import sys
from pathlib import Path

import modules

modules.save(Path(sys.argv[1]), bytecode=False)
