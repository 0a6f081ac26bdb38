import sys

from tests.support import run


def test_keras_loads_only_for_those_who_use_it():
    program = """
import sys, ppo_db
ppo_db.Agent
print("keras" in sys.modules)
from tensorflow.keras.layers import Dense
import tensorflow as tf
print(Dense(3)(tf.ones((1, 2))).shape, tf.keras.optimizers.Adam.__name__)
"""
    assert run(sys.executable, "-c", program).stdout.splitlines() == ["False", "(1, 3) Adam"]
