from .api.example import example as example
from .api.forecast import forecast as forecast
from .api.inputs import load as load
from .model.batch import Batch as Batch
from .model.calendars import Calendar as Calendar
from .model.errors import InputError as InputError
from .model.history import History as History
from .model.history import Status as Status
from .model.history import Try as Try
from .model.job import Job as Job
from .model.job import Sla as Sla
from .model.levers import Lever as Lever
from .model.overlay import Overlay as Overlay

__version__: str
