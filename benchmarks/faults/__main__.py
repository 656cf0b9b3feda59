import cyclopts

from benchmarks.faults import main

cyclopts.run(main)
