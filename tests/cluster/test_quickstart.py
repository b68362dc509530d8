import re

from tests.cluster.space import ROOT, expect_test_cluster, kubectl, run


def test_every_command_of_the_quickstart_works():
    expect_test_cluster()
    kubectl("delete", "namespace", "quickstart", "--ignore-not-found")
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/quickstart.md").read_text(), re.DOTALL))
    output = run("bash", "-euo", "pipefail", "-c", f'cd "$0"\n{script}', str(ROOT))
    assert re.search(r"\+09:00.*convert_time.*\+05:30.*Item A.*50.*deleted", output, re.DOTALL), output
