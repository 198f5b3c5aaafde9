"""Imported by the process that rigs are forked from. It does once what each would do at its start."""

import gc
from importlib import import_module

from sqlalchemy.orm import configure_mappers

from lastlook.actions.data import linking
from lastlook.templating import templates
from lastlook_worker import engine

LATE_IMPORTS = ["alembic.command", "onnx", "sklearn.model_selection"]
for module in ("testbed.rig", "lastlook.server", "lastlook_worker.runner", *LATE_IMPORTS):
    import_module(module)
for name in templates.list_templates():
    templates.get_template(name)
configure_mappers()
engine.warm_up()
# Tests fill a workspace with lookalike tables. An upload's original must then be among the two likeliest.
linking.MOST_COMPARED = 2
gc.freeze()
