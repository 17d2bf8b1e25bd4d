import pytest
from botocore.exceptions import DataNotFoundError

from slackwater.adapters.aws.clients import Aws


def test_clients_have_their_paginators_and_a_wrong_service_is_named():
    aws = Aws()
    assert aws.client("autoscaling", "us-east-1").can_paginate("describe_auto_scaling_groups")
    assert not aws.client("sts", "us-east-1").can_paginate("get_caller_identity")
    with pytest.raises(DataNotFoundError, match="autoscalling"):
        aws.client("autoscalling", "us-east-1")
