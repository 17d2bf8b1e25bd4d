from unittest import mock

import pytest

from slackwater.adapters.aws.cloudwatch import CloudWatchSeries
from slackwater.policy.sources import CloudWatchSource
from slackwater.ports import Query

MINUTE = 1_767_607_200
GROWING = ("Sum", "SampleCount", "ts90", "tc99.5", "TS(10%:90%)", "TC(:0.5)")
STEADY = ("Average", "Maximum", "p95", "tm90", "TM(10%:90%)", "PR(:300)")


@pytest.mark.parametrize("stat", GROWING + STEADY)
def test_the_running_period_is_left_out_only_of_a_statistic_that_grows_through_it(stat):
    aws = mock.Mock()
    paginate = aws.client().get_paginator().paginate
    paginate.return_value = []
    source = CloudWatchSource(namespace="App", metric="Jobs", stat=stat, period=60)
    CloudWatchSeries(aws, None, 1).read([Query(source)], MINUTE + 20)
    assert paginate.call_args.kwargs["EndTime"].timestamp() == (MINUTE if stat in GROWING else MINUTE + 60)
