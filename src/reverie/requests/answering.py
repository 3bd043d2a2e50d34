"""The request for an answer in words."""

from reverie.answer import Answer
from reverie.requests import Recall, Request


class Ask(Request[Answer]):
    recall: Recall
