"""The decomposition of an AWING run's final scores into terms, for APS and for explanations."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from models.awing.preferences import PreferenceTerms
from models.awing.scorer import EncodedProfiles, EnsembleScorer
from models.features.knowledge_graph import POPULARITY_RELATION
from models.interactions.splits import Profiles
from models.interfaces.attribution import PathKind, ScoreTerm
from models.metrics.bias import compute_head_mask
from models.ranking.blend_pipeline import NEW_ITEM_TERM, BlendedScores, BlendPipeline
from models.tensors.device import to_device

_TASTE_TERM, _CONTENT_TERM = -2, -1  # they follow the relations' terms


class AWINGTerms:
    """The terms of a ranker's scores: AWING's preferences s_p, then the blend's content terms.

    The blend's popularity terms are added to the first preference, and its remaining terms to the last, which is
    taste. Taste can also learn popularity, so its least-squares projection onto functions of popularity is moved to
    the first.
    """

    def __init__(self, scorer: EnsembleScorer, popularity: Tensor, blend: BlendPipeline | None) -> None:
        self.scorer, self._preferences = scorer, PreferenceTerms(scorer)
        self._term_by_signal: dict[str, int] = {}  # by default, a signal belongs to taste
        if blend:
            popularity_names = "popularity", *blend.signals.RECENT_POPULARITY_NAMES
            self._term_by_signal = dict.fromkeys(popularity_names, POPULARITY_RELATION)
            self._term_by_signal |= dict.fromkeys([*blend.signals.content_names, NEW_ITEM_TERM], _CONTENT_TERM)
        predicates = scorer.structure.knowledge_graph.predicates
        self.terms = [ScoreTerm(name, PathKind.SHARED_FACT, predicate=name) for name in predicates]
        self.terms += ScoreTerm("taste", PathKind.COOCCURRENCE), ScoreTerm("content", PathKind.SHARED_FACT)
        self.terms[POPULARITY_RELATION] = ScoreTerm("popularity", PathKind.POPULARITY)
        counts = popularity.cpu().numpy()
        functions = np.column_stack([np.log1p(counts, dtype=float), np.sqrt(counts, dtype=float), counts])
        vectors, singular_values, _ = np.linalg.svd(functions - functions.mean(0), full_matrices=False)
        # [item_count, rank]: orthonormal columns of mean 0
        self._basis = to_device(vectors[:, singular_values > 1e-8].astype(np.float32), popularity.device)
        self._item_weights = functional.pad(self._basis, (1, 0), value=1 / len(counts))  # the first gives a mean
        self._taste_projection = self._preferences.project_item_keys(self._basis)
        self._is_tail = ~compute_head_mask(counts)

    def compute_tail_shares(self, profiles: Profiles) -> Tensor:
        """Return `[user_count, 1]`: the share of tail items in each profile, or 0 for an empty profile."""
        items = profiles.items
        shares = np.bincount(items.row_indices, self._is_tail[items.values], len(items)) / items.lengths.clip(min=1)
        return to_device(shares.astype(np.float32)[:, None], self._basis.device)

    def compute_lifts(self, encoded: EncodedProfiles, blended: BlendedScores | None, items: Tensor) -> Tensor:
        """Return the terms of `items`, `[user_count, k]`, less their catalogue means: `[user_count, k, term_count]`."""
        means = self._preferences.compute_mean_terms(encoded)
        lifts = functional.pad(self._preferences.compute_terms(encoded, items) - means[:, None], (0, 1))
        coefficients = encoded.factors @ self._taste_projection
        if blended:
            projections, signal_map = blended.project_terms(self._item_weights), self._map_signals(blended)
            signal_lifts = blended.select_terms(items) - projections[..., :1]
            lifts = lifts * blended.weights[0] + signal_lifts.permute(1, 2, 0) @ signal_map
            coefficients = self._add_blend(coefficients, blended, projections)
        popular_taste = (self._basis[items] @ coefficients[..., None]).squeeze(2)
        lifts[..., POPULARITY_RELATION] += popular_taste
        lifts[..., _TASTE_TERM] -= popular_taste
        return lifts

    def score_popularity(self, encoded: EncodedProfiles, blended: BlendedScores | None) -> Tensor:
        """Return the popularity term of all items, `[user_count, item_count]`."""
        scores, coefficients = self._preferences.score_popularity(encoded), encoded.factors @ self._taste_projection
        if blended:
            names = [name for name, term in self._term_by_signal.items() if term == POPULARITY_RELATION]
            scores = blended.sum_terms(names).addcmul_(scores, blended.weights[0])
            coefficients = self._add_blend(coefficients, blended, blended.project_terms(self._item_weights))
        return scores.addmm_(coefficients, self._basis.T)

    def _add_blend(self, coefficients: Tensor, blended: BlendedScores, projections: Tensor) -> Tensor:
        """Return the coordinates of the entire taste term in the basis, given the networks' `coefficients`."""
        is_taste = self._map_signals(blended)[:, _TASTE_TERM]
        return coefficients * blended.weights[0] + projections[..., 1:].permute(1, 2, 0) @ is_taste

    def _map_signals(self, blended: BlendedScores) -> Tensor:
        """Return the binary `[signal_count, term_count]`. The first signal, the networks' score, is in no term."""
        matrix = np.zeros((len(blended.term_names), len(self.terms)), np.float32)
        for row, name in enumerate(blended.term_names[1:], 1):
            matrix[row, self._term_by_signal.get(name, _TASTE_TERM)] = 1
        return to_device(matrix, self._basis.device)
