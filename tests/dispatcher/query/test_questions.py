import re

import pytest

from dispatcher.query.objects import Refused
from dispatcher.query.questions import CheckQuestion, DoctorQuestion, PreviewQuestion
from tests import jobs
from tests.hostile import nested


@pytest.mark.parametrize(
    ("model", "arguments", "words"),
    [
        (DoctorQuestion, {"extra": nested(120)}, "spec.arguments.extra: is nested more than 100"),
        (
            CheckQuestion,
            {"job": jobs.batch() | {"extra": [0] * 50_001}},
            "spec.arguments.job.extra: has 50,001",
        ),
        (CheckQuestion, {"job": jobs.batch() | {"metadata": {"name": 7}}}, "job.metadata.name: must be text"),
        (CheckQuestion, {"job": jobs.batch() | {"metadata": {"labels": ["a"]}}}, "labels: must be a mapping"),
        (PreviewQuestion, {"subjects": [{"kind": "Job"}]}, "subjects[0].apiVersion: is missing"),
    ],
)
def test_hostile_arguments_are_refused_by_field(model, arguments, words):
    with pytest.raises(Refused, match=re.escape(words)):
        model.model_validate(arguments)
