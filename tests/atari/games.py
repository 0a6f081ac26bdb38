"""Small Atari runs, and wrappers that stand in for skilled play."""

import gymnasium

RANDOM_PLAY = {"algo": "random", "bonus": "none", "input_scaling": "none", "envs_per_process": 2, "workers": 0}


class GopherExpert(gymnasium.Wrapper):
    """Sets Gopher's counter to 999,990 at step 30."""

    def reset(self, **keywords):
        self.time = 0
        return self.env.reset(**keywords)

    def step(self, action):
        self.time += 1
        if self.time == 30:
            for address, digits in {0x30: 0x99, 0x31: 0x99, 0x32: 0x90}.items():
                self.unwrapped.ale.setRAM(address, digits)
        return self.env.step(action)
