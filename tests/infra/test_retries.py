from slackwater_local.synthesis import synthesize
from tests.support.settings import SETTINGS


def test_only_a_dispatch_is_dropped_once_its_minute_has_passed():
    resources = synthesize(SETTINGS)["Resources"]
    (limits,) = (one["Properties"] for one in resources.values() if one["Type"] == "AWS::Lambda::EventInvokeConfig")
    assert resources[limits["FunctionName"]["Ref"]]["Properties"]["Handler"] == "slackwater.handlers.dispatch.handler"
    assert (limits["MaximumEventAgeInSeconds"], limits["MaximumRetryAttempts"]) == (60, 0)
