"""SASRec (Kang and McAuley, 2018), trained on the next item with cross-entropy over the full catalogue."""

from itertools import islice

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from benchmarks.accuracy.peers.protocol import run_peer_command

BATCH_SIZE, HEAD_COUNT, LEARNING_RATE = 32, 2, 3e-3
MAX_EPOCHS, VALIDATION_INTERVAL, EARLY_STOPPING_EPOCHS = 100, 3, 9
BASE_SETTINGS = {"dim": 64, "layer_count": 1, "max_length": 50, "dropout": 0.3}
SETTING_CHANGES = [
    {},
    {"dropout": 0.5},
    {"max_length": 20},
    {"dim": 32},
    {"layer_count": 2},
    {"max_length": 10},
    {"layer_count": 3},
    {"dim": 128},
]


class SASRec(nn.Module):
    """A causal Transformer over item embeddings, which are also its output weights."""

    def __init__(self, item_count, dim, layer_count, max_length, dropout):
        super().__init__()
        self.items = nn.Parameter(0.02 * torch.randn(item_count, dim))
        self.positions = nn.Parameter(0.02 * torch.randn(max_length, dim))
        self.input_norm = nn.Sequential(nn.LayerNorm(dim), nn.Dropout(dropout))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(dim, HEAD_COUNT, dim, dropout, "gelu", batch_first=True)
            for _ in range(layer_count)
        )

    def forward(self, sequences):
        """Return the state after each item of `sequences`, concatenated: `[total_length, dim]`.

        Each sequence ends at the last position embedding. The causal mask hides the padding that follows it.
        """
        lengths = torch.tensor([len(sequence) for sequence in sequences])[:, None]
        steps = torch.arange(lengths.max())
        positions = (steps - lengths).clamp(max=-1) + len(self.positions)
        item_vectors = functional.embedding(pad_sequence(sequences, batch_first=True), self.items)
        states = self.input_norm(item_vectors + functional.embedding(positions, self.positions))
        for layer in self.layers:
            states = layer(states, steps[:, None] < steps, is_causal=True)
        return states[steps < lengths]

    @torch.no_grad()
    def score_next_item(self, sequences):
        """Return the logits `[len(sequences), item_count]` after the last item of each sequence."""
        sequences = [torch.tensor(sequence[-len(self.positions) :]) for sequence in sequences]
        last_indices = torch.tensor([len(sequence) for sequence in sequences]).cumsum(0) - 1
        return (self.eval()(sequences)[last_indices] @ self.items.T).numpy()


def iter_epochs(split, seed, **settings):
    """Train on the profiles of `split` without end, and yield the model after each epoch."""
    torch.manual_seed(seed)
    model, max_length = SASRec(len(split.item_ids), **settings), settings["max_length"]
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, (0.9, 0.98), fused=True)
    # Windows overlap by one item, so that every item but a user's first is a target once in each epoch.
    windows = [
        torch.tensor(sequence[max(end - max_length - 1, 0) : end])
        for sequence in split.get_sequences()
        for end in range(len(sequence), 1, -max_length)
    ]
    lengths = torch.tensor([len(window) for window in windows])
    while True:
        model.train()
        batches = (lengths + 8 * torch.rand(len(windows))).argsort().split(BATCH_SIZE)  # similar lengths pad less
        for batch_index in torch.randperm(len(batches)):
            batch = [windows[index] for index in batches[batch_index].tolist()]
            logits = model([window[:-1] for window in batch]) @ model.items.T
            loss = functional.cross_entropy(logits, torch.cat([window[1:] for window in batch]), reduction="sum")
            optimizer.zero_grad()
            (loss / (BATCH_SIZE * max_length)).backward()
            optimizer.step()
        yield model


def run_trial(split, settings):
    """Train with early stopping on `split`. Return the best recall, and `settings` with that epoch count."""
    best_recall, best_epoch = 0, 0
    for epoch, model in enumerate(islice(iter_epochs(split, 0, **settings), MAX_EPOCHS), 1):
        if epoch % VALIDATION_INTERVAL == 0:
            recall = split.compute_recall(model.score_next_item(split.get_sequences()))
            if recall > best_recall:
                best_recall, best_epoch = recall, epoch
            if epoch - best_epoch >= EARLY_STOPPING_EPOCHS:
                break
    return {"settings": settings | {"epoch_count": best_epoch}, "recall": best_recall}


def tune_settings(split):
    """Return the trials of a coordinate search, which keeps each of `SETTING_CHANGES` that raises the recall."""
    trials, best_settings = [], BASE_SETTINGS
    for change in SETTING_CHANGES:
        trials.append(run_trial(split, best_settings | change))
        if trials[-1]["recall"] == max(trial["recall"] for trial in trials):
            best_settings = best_settings | change
    return trials


def compute_scores(split, seed, epoch_count, **settings):
    """Return `[user_count, item_count]` scores for the profiles of `split`."""
    model = next(islice(iter_epochs(split, seed, **settings), epoch_count - 1, None))
    return model.score_next_item(split.get_sequences())


if __name__ == "__main__":
    run_peer_command(tune_settings, compute_scores)
