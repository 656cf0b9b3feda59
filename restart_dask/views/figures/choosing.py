"""A list from which the reader picks the job that some figures show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, CustomJS, Plot
from bokeh.models.widgets.inputs import Select

from restart_dask.views.escaping import printable

Data = Mapping[str, Any]
"""The columns of one source, for one choice."""

_SWAP = """
const chosen = Number(cb_obj.value)
for (const [source, store, first] of stores) {
    const own = ([name, column]) => [name, column.slice(first[chosen], first[chosen + 1])]
    source.data = Object.fromEntries(Object.entries(store.data).map(own))
}
for (const figure of figures) figure.reset.emit()
"""


def chooser(
    choices: Mapping[str, Sequence[Data]],
    sources: Sequence[ColumnDataSource],
    figures: Sequence[Plot],
) -> Select:
    """Each choice has data for each of `sources`, which show the first to begin with."""
    stores = []
    for source, parts in zip(sources, zip(*choices.values(), strict=True), strict=True):
        sizes = [len(next(iter(part.values()))) for part in parts]
        joined: dict[str, Any] = {
            key: np.concatenate([part[key] for part in parts]) for key in parts[0]
        }
        stores.append([source, ColumnDataSource(joined), np.cumsum([0, *sizes]).tolist()])
    options: list[str | tuple[Any, str]] = [
        (str(at), printable(name)) for at, name in enumerate(choices)
    ]
    select = Select(
        title="Job", value="0", options=options, max_width=420, sizing_mode="stretch_width"
    )
    select.js_on_change("value", CustomJS(args={"stores": stores, "figures": figures}, code=_SWAP))
    return select
