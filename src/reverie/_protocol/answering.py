"""The request for an answer in words."""

from reverie._protocol.answer import Answer
from reverie._protocol.base import Request
from reverie._protocol.recall import Recall


class Ask(Request[Answer]):
    recall: Recall
