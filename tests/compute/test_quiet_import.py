import subprocess
import sys

PROGRAM = """
import gc
from ppo_db.quiet import without_garbage_collection

def is_frozen(thing):
    return not any(thing is other for other in gc.get_objects())

with without_garbage_collection():
    imported = []
print(gc.isenabled(), is_frozen(imported))

gc.freeze()
with without_garbage_collection():
    pass
print(is_frozen(imported))
"""


def test_an_import_leaves_the_collector_as_the_program_had_it():
    printed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["True", "False", "True"]
