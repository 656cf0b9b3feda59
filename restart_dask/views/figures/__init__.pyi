from . import bars as bars
from . import calibration as calibration
from . import dependencies as dependencies
from . import ends as ends
from . import gantt as gantt
from . import history as history
from . import restarts as restarts
from . import search as search
