"""Runs the Kubernetes commands of the sidecar guide, with the lab's names for its examples."""

import re

import yaml

from lab.cluster_chart import ARCHIVE, LAB_VALUES
from lab.cluster_images import WORKLOAD
from lab.gateway import merged
from lab.image_registry import ImageRegistry
from lab.paths import ROOT

IN_THE_LAB = {
    "registry.example/agent": WORKLOAD,
    "registry.example": "oci.test",
    "agents-a": "agents-guide",
    "example.com": "ok.test",
    "other.example": "bad.test",
    "build/image/postern.tar": str(ARCHIVE),
    "packaging/": f"{ROOT}/packaging/",
}


def test_the_guides_commands_install_the_chart_and_govern_a_pod(world, cluster, chart, tmp_path):
    guide = (ROOT / "docs/guides/sidecar.md").read_text()
    section = re.search(r"(?s)\n## Kubernetes\n(.*?)\n## ", guide)[1]
    for name, in_lab in IN_THE_LAB.items():
        section = section.replace(name, in_lab)
    values = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", section)[1])
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(merged(LAB_VALUES, values)))
    commands = "".join(re.findall(r"(?s)```sh\n(.*?)```", section))

    with ImageRegistry(world, tmp_path / "registry", is_plain=True):
        output = cluster.run_ok("bash", "-ec", commands, cwd=tmp_path)
    assert re.search(r"hello from ok.test .*\nrefused\n", output)
    assert re.search(r"agents-guide/job-\S+ +dns +deny +bad.test ", output)
