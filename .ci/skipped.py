"""Print the test files in a JUnit report that skipped anything, except for want of a GPU."""

import sys
from xml.etree import ElementTree

cases = ElementTree.parse(sys.argv[1]).iter("testcase")
skips = [(case.get("file"), skip.get("message")) for case in cases for skip in case.iter("skipped")]
print(*sorted({file for file, reason in skips if "GPU" not in reason}), sep="\n", end="")
