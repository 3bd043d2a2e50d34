"""One typed request for each operation, and who makes it. Every door's input is checked here."""

from reverie._protocol.admin import CatchUp, Compact, SwitchEmbedder, WhoAmI
from reverie._protocol.base import ADMIN, DEFAULT_DATASET, Caller, Checked, Filters, R, Request, View, up_to, within
from reverie._protocol.recall import Recall
from reverie._protocol.records import Get, GetStats, GetTree, History, List, ListDatasets
from reverie._protocol.write import Details, Extract, Forget, Note, Remember, Renew, Restore, Update

__all__ = [
    "ADMIN",
    "DEFAULT_DATASET",
    "Caller",
    "CatchUp",
    "Checked",
    "Compact",
    "Details",
    "Extract",
    "Filters",
    "Forget",
    "Get",
    "GetStats",
    "GetTree",
    "History",
    "List",
    "ListDatasets",
    "Note",
    "R",
    "Recall",
    "Remember",
    "Renew",
    "Request",
    "Restore",
    "SwitchEmbedder",
    "Update",
    "View",
    "WhoAmI",
    "up_to",
    "within",
]
