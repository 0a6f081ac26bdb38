"""Each bonus and its loss in float64 NumPy, written from the methods' descriptions."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import log_softmax


def leaky(x):
    return np.where(x > 0, x, 0.2 * x)


def relu(x):
    return np.maximum(x, 0)


def softplus(x):
    return np.logaddexp(x, 0)


def mse(a, b):
    return ((a - b) ** 2).mean(axis=-1)


class Reference:
    """Each method takes scaled o, one-hot a and next o, and returns the bonus and the loss."""

    def __init__(self, weights, normal, uniform):
        self.weights = {name.removeprefix("bonus/"): value for name, value in weights.items()}
        self.normal, self.uniform = normal, uniform

    def dense(self, name, *inputs):
        return np.hstack(inputs) @ self.weights[f"{name}/kernel"] + self.weights[f"{name}/bias"]

    def block(self, name, h, *a):
        return h + self.dense(f"{name}/dense2", leaky(self.dense(f"{name}/dense1", h, *a)), *a)

    def encoder(self, name, x):
        for layer, stride in (("conv1", 4), ("conv2", 2), ("conv3", 1)):
            kernel = self.weights[f"{name}/{layer}/kernel"]
            patches = sliding_window_view(x, kernel.shape[:2], axis=(1, 2))[:, ::stride, ::stride]
            x = leaky(
                np.einsum("bhwcij,ijco->bhwo", patches, kernel, optimize=True) + self.weights[f"{name}/{layer}/bias"]
            )
        return self.dense(f"{name}/dense", x.reshape(len(x), -1))

    def forward(self, name, features, a):
        h = leaky(self.dense(f"{name}/input", features, a))
        for number in range(4):
            h = self.block(f"{name}/blocks/{number}", h, a)
        return self.dense(f"{name}/output", h, a)

    def projection(self, name, x):
        def norm(layer, h):
            h = (h - h.mean(axis=1, keepdims=True)) / np.sqrt(h.var(axis=1, keepdims=True) + 1e-3)
            return h * self.weights[f"{name}/{layer}/gain"] + self.weights[f"{name}/{layer}/offset"]

        return norm("norm2", self.dense(f"{name}/dense2", relu(norm("norm1", self.dense(f"{name}/dense1", x)))))

    def db_local(self, o, a, next_o):
        def convolve(layer, x, kernel, stride):
            patches = sliding_window_view(x, kernel.shape[:2], axis=(1, 2))[:, ::stride, ::stride]
            return leaky(np.einsum("bhwcij,ijco->bhwo", patches, kernel) + self.weights[f"{layer}/bias"])

        def posterior(x):
            x, first = x[..., 3:], self.weights["conv1/kernel"]
            x = np.where(abs(x) < 0.75, 17 * x, x + 12 * np.sign(x)) / 4
            x = convolve(
                "conv2", convolve("conv1", x, first - first.mean(axis=(0, 1)), 6), self.weights["conv2/kernel"], 2
            )
            out = self.dense("output", x.reshape(-1, 32)).reshape(len(x), 36, 2, 16)
            return out[:, :, 0], softplus(out[:, :, 1]) + 1e-3

        (mean, std), (keys, _) = posterior(o), posterior(next_o)
        kl = ((mean**2 + std**2 - 1) / 2 - np.log(std)).sum(axis=(1, 2))
        queries = (mean + std * self.normal("latent_noise", 576).reshape(mean.shape)) @ self.weights["bilinear"]
        keys = (keys - keys.mean(axis=0)) / np.sqrt(keys.var(axis=0).mean() + 1e-6)
        losses = [
            -log_softmax(keys[[row, *range(len(o))], region] @ queries[row, region])[0]
            for row, region in np.ndindex(len(o), 36)
        ]
        return kl, np.mean(losses) + 0.003 * kl.mean() / 36

    def db(self, o, a, next_o, project_mean=False):
        h = leaky(self.dense("posterior/input", self.encoder("encoder", o), a))
        out = self.dense("posterior/output", self.block("posterior/block2", self.block("posterior/block1", h, a), a), a)
        mu, sigma = out[:, :128], softplus(out[:, 128:])
        kl = (0.5 * (mu**2 + sigma**2 - 1) - np.log(sigma)).sum(axis=1)
        h = leaky(self.dense("predictor/input", mu + sigma * self.normal("latent_noise", 128)))
        h = self.block("predictor/block2", self.block("predictor/block1", h))
        guess = self.block("predictor/block3", leaky(self.dense("predictor/widen", h)))
        y, scale = self.encoder("momentum_encoder", next_o), softplus(self.weights["predictor/raw_scale"])
        surprise = (0.5 * ((y - guess) / scale) ** 2 + np.log(scale * np.sqrt(2 * np.pi))).sum(axis=1)
        q = self.projection("projection", guess + (not project_mean) * scale * self.normal("prediction_noise", 512))
        logits = q @ self.weights["bilinear"] @ self.projection("momentum_projection", y).T
        return kl, (0.1 * kl + 0.1 * surprise - 0.01 * np.diag(log_softmax(logits, axis=1))).mean()

    def random_features(self, o, a, next_o):
        error = mse(self.forward("forward", self.encoder("encoder", o), a), self.encoder("encoder", next_o))
        return error, error.mean()

    def icm(self, o, a, next_o):
        error, loss = self.random_features(o, a, next_o)
        h = relu(self.dense("inverse_hidden", self.encoder("encoder", o), self.encoder("encoder", next_o)))
        return error, loss - (a * log_softmax(self.dense("inverse_output", h), axis=1)).sum(axis=1).mean()

    def disagreement(self, o, a, next_o):
        guesses = np.stack([self.forward(f"ensemble/{k}", self.encoder("encoder", o), a) for k in range(5)])
        kept = self.uniform("bootstrap", 5).T < 0.8
        return guesses.var(axis=0).mean(axis=1), (kept / 0.8 * mse(guesses, self.encoder("encoder", next_o))).mean(
            1
        ).sum()

    def frame(self, next_o):
        raw = (
            next_o[..., -1:] * np.sqrt(self.weights["input/variance"][..., -1:]) + self.weights["input/mean"][..., -1:]
        )
        return np.clip((raw - self.weights["scaling/mean"]) / np.sqrt(self.weights["scaling/variance"]), -5, 5)

    def masked_mean(self, values):
        kept = self.uniform("mask") < 0.5
        assert 0 < kept.sum() < len(kept)
        return values[kept].mean()

    def rnd(self, o, a, next_o):
        guess = self.dense("output", relu(self.dense("hidden", relu(self.encoder("encoder", self.frame(next_o))))))
        error = mse(guess, self.encoder("target", self.frame(next_o)))
        return error, self.masked_mean(error)

    def cb(self, o, a, next_o, game_returns=0):
        out = self.encoder("compressor", self.frame(next_o))
        mu, sigma = out[:, :64], softplus(out[:, 64:])
        kl = 0.5 * (mu**2 + sigma**2 - np.log(sigma**2 + 1e-8) - 1).sum(axis=1)
        value = self.dense("value", mu + sigma * self.normal("code_noise", 64))[:, 0]
        return kl, self.masked_mean((game_returns - value) ** 2 + 0.001 * kl)
