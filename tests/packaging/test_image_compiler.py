import re

from tests.packaging.test_deployment_files import instructions


def test_image_installs_the_compiler_that_inductor_calls():
    commands = " ".join(word for line in instructions("RUN") for word in line)
    packages = re.search(r"apt-get install ([^&]*)", commands)[1].split()
    assert "g++" in packages
