"""The manifests of deploy/ against the API schemas that kubernetes-validate ships."""

import pytest
import yaml
from kubernetes_validate.utils import ValidationError, latest_version, validate

from checks.running import ROOT

RESOURCES = {
    f"{resource['kind']}/{resource['metadata']['name']}": resource
    for file in sorted(ROOT.glob("deploy/*.yaml"))
    for resource in yaml.safe_load_all(file.read_text())
}
OLDEST = "1.30"


@pytest.mark.parametrize("version", [OLDEST, latest_version()])
@pytest.mark.parametrize("name", RESOURCES)
def test_resource_fits_the_schema(name, version):
    assert version.startswith(validate(RESOURCES[name], version, strict=True))


def test_a_misspelt_field_would_be_caught():
    service = RESOURCES["Service/slow"]
    with pytest.raises(ValidationError, match="clusterIp"):
        validate({**service, "spec": {**service["spec"], "clusterIp": "None"}}, OLDEST, strict=True)
